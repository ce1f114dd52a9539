"""`read_records`, and the reader of one file that the loaders share with it."""

import json
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Literal

from flakemill import _sampling
from flakemill._files import StrPath
from flakemill.errors import InvalidValueError
from flakemill.formats.arrow_types.features import LabelCheck
from flakemill.formats.listing import find_data, names_in_source, share
from flakemill.formats.names import Options, Record, Selection
from flakemill.formats.origins import base_of, file_source
from flakemill.formats.partitions import DataFile
from flakemill.formats.readers import checked, format_for, reader_of, unit_of
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.accounts.passes import ABSENT
from flakemill.records.file_batches import add_ids, record_batches, table_batches
from flakemill.records.stream import Judging, Stream


def read_records(
    path: StrPath | Iterable[StrPath],
    *,
    format: str | None = None,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    delimiter: str | None = None,
    on_error: Literal["raise", "skip"] = "raise",
    shard: tuple[int, int] | None = None,
    split: str | None = None,
    config: str | None = None,
    records_at: str | None = None,
    quotes: bool | None = None,
    sheet: str | None = None,
    with_ids: bool = False,
) -> Stream[Record]:
    """Stream dicts from a file, a folder or a glob, in sorted order, or from a list of those.

    `format`, `encoding` and `delimiter` are found from each file unless given. `columns` names the columns
    of a table with no header. `on_error="skip"` counts bad records and goes on. `shard=(i, n)` reads part
    `i` of `n`; the parts together hold every record once. A folder with several splits or configurations
    needs `split` or `config`, each a name or "all". `records_at` is the key under which a JSON file keeps its
    records. `quotes` says whether quotation marks in a CSV or TSV file enclose fields, or are plain text.
    `sheet` names a workbook's sheet. `with_ids` gives each record that has no `id` one of the form
    `file:position`, with the file's path below the source.
    """
    if on_error not in ("raise", "skip"):
        raise InvalidValueError(f'on_error must be "raise" or "skip", not {on_error!r}.')
    options = checked(Options(format, encoding, columns, delimiter, records_at, quotes, sheet))
    files = find_data(path, format=format, split=split, config=config)
    if not files and (split or config):  # whether another shard has it shows when they are gathered
        asked = {"config": config, "split": split}
        OperationCounts(ABSENT, ", ".join(f"{option}={name!r}" for option, name in asked.items() if name))
    return read_found(files, options, shard, skips=on_error == "skip", with_ids=with_ids)


def read_found(
    files: Sequence[DataFile],
    options: Options | None = None,
    shard: tuple[int, int] | None = None,
    *,
    skips: bool = False,
    with_ids: bool = False,
) -> Stream[Record]:
    """Any of the files that `find_data` has given, with their partitions' columns."""
    options = options or Options()
    for file in files:
        format_for(file.path, options)
    # Resolved now, so that the stream stays with its build when the link `result` moves.
    settled = [
        (replace(file, path=file.path.parent.resolve() / file.path.name), file.name, name)
        for file, name in zip(files, names_in_source(files), strict=True)
    ]
    shares = share(settled, *_checked_shard(shard))

    def run() -> Judging:
        labels = LabelCheck()
        for (file, own_name, name), part in shares:
            for verdicts in _file_verdicts(file, own_name, name, part, options, skips):
                labels.add(verdicts.batch.schema, str(file.path))
                yield add_ids(verdicts, name) if with_ids else verdicts

    limit = _sampling.limit_for(file.path for file, _, _ in settled)
    return Stream((lambda: _first(run(), limit)) if limit else run, OperationCounts("read_records"))


def _first(judging: Judging, left: int) -> Judging:
    for verdicts in judging:
        if len(verdicts.batch) > left:
            verdicts.batch = verdicts.batch.take(range(left))
            verdicts.drops = {row: drop for row, drop in verdicts.drops.items() if row < left}
        left -= len(verdicts.batch)
        yield verdicts
        if not left:
            return


def _file_verdicts(
    file: DataFile, own_name: str, name: str, part: tuple[int, int], options: Options, skips: bool
) -> Judging:
    """`own_name` is the file's path below the folder that is read, and `name` that below the source."""
    given = {option: value for option, value in asdict(options).items() if value is not None}
    format, guesses = format_for(file.path, options), list[str]()
    source = file_source(file.path, json.dumps(given) if given else None, unit_of(format))
    options = replace(options, format=format, name=own_name, guessed=guesses.append)
    read = table_batches if format in ("parquet", "arrow") else partial(record_batches, reader_of(format))
    for verdicts in read(file, options, Selection(*part), base_of(source), skips):
        verdicts.pass_key = f"{source.identity:016x} {part[0]}/{part[1]}"
        if guesses and len(verdicts.batch):
            verdicts.count(0, "encodings", f"{name}: {guesses.pop()}")
        yield verdicts


def read_file(
    path: StrPath, options: Options | None = None, *, after: int = 0
) -> Iterator[tuple[int, Record]]:
    """One file's records, each with its line, or its row where a format has no lines.

    The numbers rise, and `after` resumes past one of them.
    """
    options = options or Options()
    format = format_for(path, options)
    records = reader_of(format)(Path(path), replace(options, format=format), Selection(after=after))
    return ((position, record) for position, record in records if not isinstance(record, str))


def _checked_shard(shard: tuple[int, int] | None) -> tuple[int, int]:
    try:
        index, count = map(operator.index, (0, 1) if shard is None else shard)
    except (TypeError, ValueError):
        index = count = 0
    if not 0 <= index < count:
        raise InvalidValueError(f"shard must be two integers (i, n) with 0 <= i < n, not {shard!r}.")
    return index, count
