"""Turning a result into a Hub dataset: Parquet by split, other files as they are, a card and a manifest."""

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path, PurePosixPath

from flakemill.builder.workspace import link_files
from flakemill.errors import FlakemillError, FormatError, MissingFileError
from flakemill.formats.listing import find_data
from flakemill.formats.names import format_of, plain_name
from flakemill.formats.partitions import DataFile
from flakemill.formats.splits import split_of
from flakemill.host import output
from flakemill.host.handover import card, folder_check
from flakemill.host.handover.pickled_tables import unpickle, write_columns
from flakemill.host.handover.plain_copy import copy_out
from flakemill.host.handover.replacing import replace_folder, scratch_beside
from flakemill.host.handover.story import Story
from flakemill.host.handover.subsets import Subset, Table, topic_of, write_subsets
from flakemill.host.inspection.result import Result
from flakemill.records import read_records, write_records
from flakemill.results import manifest, pickles
from flakemill.results.measure import measure
from flakemill.results.tables import open_content
from flakemill.tokenizers import BaseTokenizer
from flakemill.tokens.files import BIN, token_prefixes

CARD = "README.md"


def export(result: Path, inputs: Sequence[Path], story: Story, target: Path) -> dict[str, Subset]:
    """`inputs` are the results that it was made from, where the tokenizer of token files may lie."""
    with scratch_beside(target) as scratch:
        given, out = scratch / "given", scratch / "export"
        files = _verified_files(result)
        link_files(files, given)
        out.mkdir()
        spare = (scratch / f"{number}.parquet" for number in count())

        tables, tokenizers, converted = _from_pickles(given, list(files), spare)
        token_files = token_prefixes(files)
        records = list(_from_records(given, spare, is_alone=not tables and not token_files))
        converted |= {table.origin for table in records}
        others = [name for name in files if name not in converted]
        subsets = write_subsets(tables + records, out)
        if is_listing := not subsets:
            subsets = write_subsets([_listing(given, others, next(spare))], out)
        for name in others:
            _copy(files[name], out, name)
        _save_tokenizers(tokenizers + _tokenizers_of(token_files, given, inputs), out)

        parquet = {
            file for subset in subsets.values() for split in subset.splits.values() for file in split.files
        }
        kept = [name for name, path in folder_check.files_in(out).items() if path not in parquet]
        (out / CARD).write_text(
            card.render(story, subsets, kept, out, is_listing=is_listing), encoding="utf-8"
        )
        _write_manifest(out, story, is_listing)
        folder_check.require_replaceable(target)
        replace_folder(out, target)
    return subsets


def _verified_files(result: Path) -> dict[str, Path]:
    """The files that the step kept, which leaves the ledger behind."""
    present = folder_check.files_in(result)
    if manifest.NAME not in present:
        return present
    if damaged := [name for names in folder_check.check(result)[:2] for name in names]:
        raise FormatError(f"{damaged[0]} is damaged in the store. `flakemill verify` says how to mend it.")
    return {name: present[name] for name in sorted(manifest.read_manifest(result)["files"])}


def _from_pickles(
    given: Path, names: Sequence[str], spare: Iterator[Path]
) -> tuple[list[Table], list[BaseTokenizer], set[str]]:
    """Also returns the pickles that these stand for in full."""
    tokenizers: list[BaseTokenizer] = []
    tables, converted = [], set()
    for name in (name for name in names if name.endswith(pickles.SUFFIXES)):
        found = unpickle(given / name)
        tokenizers += found.tokenizers.values()
        for place, columns in found.tables.items():
            split, stem = split_of(DataFile(given / name, given)), PurePosixPath(name).stem
            if len(found.tables) > 1:  # as in {"train": …, "test": …}, or (train, test, tok)
                words = [f"part_{word}" if word.isdigit() else word for word in re.findall(r"\w+", place)]
                split = "_".join([split, *words] if split else words)
            tables.append(Table(f"{name}{place}", next(spare), split, topic_of(stem, split)))
            write_columns(columns, tables[-1].path)
        if found.is_all:
            converted.add(name)
        else:
            output.warning(f"{name} holds more than datasets and tokenizers, so it goes along as a pickle.")
    return tables, tokenizers, converted


def _from_records(given: Path, spare: Iterator[Path], *, is_alone: bool) -> Iterator[Table]:
    try:
        with warnings.catch_warnings(action="ignore"):  # what the search leaves out is copied
            data = find_data(given, split="all")
    except MissingFileError:
        return
    # Beside other data, a .json or a .txt is more likely a report or a log, unless it names a split.
    is_alone &= all(format_of(file.path) in ("json", "text") for file in data)
    for file in data:
        name, format, split = file.path.relative_to(given).as_posix(), format_of(file.path), split_of(file)
        is_doubtful = format in ("json", "text")
        if is_doubtful and not (split or is_alone):
            continue
        path = file.path if format == "parquet" else next(spare)
        try:
            # One object in a .json, such as test-metrics.json, is no table.
            if path != file.path and write_records(path, read_records(file.path)) == 1 and format == "json":
                continue
        except FlakemillError as error:
            reason = (
                str(error).replace(f"{given}/", "").replace(str(path), name).replace(", or write .jsonl", "")
            )
            raise FormatError(f"{name} cannot become Parquet: {reason}") from None
        yield Table(name, path, split, topic_of(plain_name(file.path).stem, split), file.partition)


def _listing(given: Path, names: Sequence[str], path: Path) -> Table:
    """With no table at all, `datasets` would take a file such as tokenizer.json for the data."""
    if not names:
        raise FormatError("The result has no rows and no other files, so there is nothing to export.")
    rows = ({"file": name, "bytes": (given / name).stat().st_size, **measure(given / name)} for name in names)
    write_records(path, rows)
    return Table("the list of files", path, None, "")


def _copy(source: Path, out: Path, name: str) -> None:
    while name in (CARD, ".gitattributes") or name.startswith(".git/") or (out / name).exists():
        name = f"original/{name}"
    (out / name).parent.mkdir(parents=True, exist_ok=True)
    copy_out(source, out / name)


def _tokenizers_of(prefixes: Sequence[str], given: Path, inputs: Sequence[Path]) -> list[BaseTokenizer]:
    """The tokenizers that made these token files, where the result does not hold them itself."""
    own, upstream, found = Result(given), Result(given, inputs), []
    contents = ((prefix, open_content(given / (prefix + BIN))) for prefix in prefixes)
    for prefix, content in {content.fingerprint: (prefix, content) for prefix, content in contents}.values():
        if own.tokenizer_for(prefix, content):
            continue
        if content.fingerprint and (tokenizer := upstream.tokenizer_for(prefix, content)):
            found.append(tokenizer)
        else:
            output.warning(
                f"The tokenizer of {prefix}{BIN} is neither in the result nor in its inputs, so the export "
                "has none. Have the step save it, and add it to `drop`."
            )
    return found


def _save_tokenizers(tokenizers: Sequence[BaseTokenizer], out: Path) -> None:
    distinct = {tokenizer.fingerprint: tokenizer for tokenizer in tokenizers}
    is_free = len(distinct) == 1 and not any(out.glob("tokenizer*.json")) and not any(out.glob("*.jinja"))
    for number, tokenizer in enumerate(distinct.values()):
        folder = out if is_free else out / "tokenizers" / str(number)
        folder.mkdir(parents=True, exist_ok=True)
        tokenizer.save(folder)


def _write_manifest(out: Path, story: Story, is_listing: bool) -> None:
    files = {
        name: manifest.entry_of(path) | ({} if is_listing and name.startswith("data/") else measure(path))
        for name, path in folder_check.files_in(out).items()
    }
    told = {key: value for key, value in story.manifest.items() if key not in ("shards", "ledger")}
    origin = {"files": story.manifest["files"], "commit": story.commit, "sources": story.sources}
    manifest.write_manifest(out, told | {"files": files, "export": origin})
