"""Turning a result into a Hub dataset: Parquet by split, other files as they are, a card and a manifest."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from flakemill._sequences import listed
from flakemill.errors import FormatError
from flakemill.formats.names import HIDDEN, format_of
from flakemill.formats.table_logs import read_logs
from flakemill.formats.tables import Table
from flakemill.host import output
from flakemill.host.handover import card
from flakemill.host.handover.origin import ExportOrigin
from flakemill.host.handover.pieces import Piece, from_pickles, from_records
from flakemill.host.handover.plain_copy import copy_file
from flakemill.host.handover.replacing import replace_folder, require_replaceable, scratch_beside
from flakemill.host.handover.subsets import write_subsets
from flakemill.host.inspection.inspected import InspectedResult
from flakemill.records import write_records
from flakemill.results import integrity
from flakemill.results.contents import open_content
from flakemill.results.manifest import FileEntry, total_counts
from flakemill.results.measure import measure
from flakemill.tokenizers import BaseTokenizer

CARD = "README.md"
# At the top of a folder, these would change how `datasets` reads it.
_RESERVED = (CARD, "state.json", "dataset_dict.json", "dataset_info.json", "dataset_infos.json")


def export(result: InspectedResult, origin: ExportOrigin, target: Path, *, join: bool = False) -> list[Table]:
    """With `join`, all files of one split go into one table, whatever their names."""
    if result.manifest and (
        damaged := [name for names in integrity.check(result.path)[:2] for name in names]
    ):
        raise FormatError(f"{damaged[0]} is damaged in the store. `flakemill verify` says how to mend it.")
    with scratch_beside(target) as scratch:
        out = scratch / "export"
        out.mkdir()
        spare = (scratch / f"{number}.parquet" for number in count())

        pieces, tokenizers, converted = from_pickles(result, spare)
        records = list(from_records(result, spare, is_alone=not pieces and not result.token_tables))
        others = _other_files(result, converted | {piece.origin for piece in records})
        tables = write_subsets(pieces + records, out, join=join)
        if is_listing := not tables:
            tables = write_subsets([_listing(result, others, next(spare))], out)
        for name in others:
            place = name
            while place in _RESERVED or (out / place).exists():
                place = f"original/{place}"
            copy_file(result.files[name], out / place)
        _save_tokenizers([*tokenizers, *_tokenizers_from_inputs(result)], out)

        data = {name for table in tables for name in table.files}
        kept = [name for name in integrity.files_in(out) if name not in data]
        (out / CARD).write_text(
            card.render(origin, out, tables, kept, is_listing=is_listing), encoding="utf-8"
        )
        _write_manifest(
            out, origin, [] if is_listing else tables, result.token_tables, data if is_listing else ()
        )
        require_replaceable(target)
        replace_folder(out, target)
    return tables


def _other_files(result: InspectedResult, converted: Collection[str]) -> list[str]:
    """Those to copy. A table's log, its outdated files and the caches of `datasets` hold deleted rows."""
    outdated = read_logs(Path(result), set(result.files)).outdated

    def stays_behind(name: str) -> bool:
        is_cache = format_of(name) == "arrow" and Path(name).name.startswith("cache-")
        return name in outdated or is_cache or any(map(HIDDEN.fullmatch, name.lower().split("/")))

    names = [name for name in result.files if name not in converted]
    if left := [name for name in names if stays_behind(name) and not name.startswith(".huggingface")]:
        output.note(f"Left out as hidden or outdated: {listed(left, 4)}.")
    return [name for name in names if not stays_behind(name)]


def _listing(result: InspectedResult, names: Sequence[str], path: Path) -> Piece:
    """With no table at all, `datasets` would take a file such as tokenizer.json for the data."""
    if not names:
        raise FormatError("The result has no rows and no other files, so there is nothing to export.")
    files = {name: result.files[name] for name in names}
    write_records(
        path, ({"file": name, "bytes": it.stat().st_size, **measure(it)} for name, it in files.items())
    )
    return Piece("the list of files", path)


def _tokenizers_from_inputs(result: InspectedResult) -> Iterator[BaseTokenizer]:
    """The tokenizers that made its token files, where the result does not hold them itself."""
    own, seen = InspectedResult(result.path), set()
    for name in (name for table in result.token_tables for name in table.files):
        content = open_content(Path(result, name))
        if content.fingerprint in seen or own.tokenizer_for(name, content):
            continue
        seen.add(content.fingerprint)
        if content.fingerprint and (tokenizer := result.tokenizer_for(name, content)):
            yield tokenizer
        else:
            output.warning(
                f"The tokenizer of {name} is neither in the result nor in its inputs, so the export "
                "has none. Have the step save it, and add it to `drop`."
            )


def _save_tokenizers(tokenizers: Sequence[BaseTokenizer], out: Path) -> None:
    distinct = {tokenizer.fingerprint: tokenizer for tokenizer in tokenizers}
    is_free = len(distinct) == 1 and not any(out.glob("tokenizer*.json")) and not any(out.glob("*.jinja"))
    for number, tokenizer in enumerate(distinct.values()):
        folder = out if is_free else out / "tokenizers" / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        tokenizer.save(folder)


def _write_manifest(
    out: Path, origin: ExportOrigin, tables: list[Table], tokens: list[Table], listing: Collection[str]
) -> None:
    files = {
        name: FileEntry.of(path, **({} if name in listing else measure(path)))
        for name, path in integrity.files_in(out).items()
    }
    manifest = origin.manifest
    replace(
        manifest,
        files=files,
        counts=manifest.counts or total_counts(files.values()),
        tables=tables,
        tokens=tokens,
        pickles=[],
        shards=[],
        export={"files": manifest.files, "commit": origin.commit, "sources": origin.sources},
    ).write(out)
