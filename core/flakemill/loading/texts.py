"""The documents of text files, one for each record."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from flakemill._arguments import checked_text
from flakemill._files import StrPath
from flakemill.errors import FormatError, InvalidTypeError
from flakemill.formats.listing import find_data
from flakemill.formats.names import Options, format_of
from flakemill.formats.readers import checked, unit_of
from flakemill.loading.file_kinds import checked_head, format_by_content
from flakemill.records.reading import read_file


class _Strict(Options):
    def reject(self, place: str, reason: str, detail: str, position: int) -> None:
        raise FormatError(f"{place}: {detail}") from None  # without the advice to skip, as loaders cannot


@dataclass(frozen=True)
class Texts:
    files: tuple[Path, ...]
    formats: tuple[str, ...]
    field: str
    encoding: str | None
    stamps: tuple[tuple[int, int], ...] = ()

    @classmethod
    def find(
        cls,
        path: StrPath | Sequence[StrPath],
        field: str,
        encoding: str | None,
        usual: str,
        split: str | None,
        config: str | None,
    ) -> "Texts":
        """A file whose name and first bytes do not tell its format is read as the `usual` one."""
        if not isinstance(field, str):
            raise InvalidTypeError(f"field must be the name of a field, not {field!r}")
        checked(Options(encoding=encoding))
        named = [file.path for file in find_data(path, split=split, config=config)]
        formats = tuple(format_of(file) or format_by_content(file, encoding) or usual for file in named)
        files = tuple(file.resolve() for file in named)  # since a build moves `result`
        return cls(files, formats, field, encoding, tuple(map(_stamp, files)))

    def read(self, number: int, after: int = 0) -> Iterator[tuple[int, str, object]]:
        """The texts of one file past line `after`, each between its line and its record's `id`."""
        file, format, field = self.files[number], self.formats[number], self.field
        if self.stamps and (not file.is_file() or _stamp(file) != self.stamps[number]):
            raise FormatError(f"{file} was changed or deleted while in use; open the dataset again")
        if format in ("text", "jsonl", "json", "csv", "tsv"):
            checked_head(file, self.encoding)
        place = unit_of(format)
        for line, record in read_file(file, _Strict(format, self.encoding), after=after):
            text = record.get("text" if format == "text" else field)
            if type(text) is not str:
                problem = f"{field!r} is {text!r:.40}, not text"
                if field not in record:
                    problem = f"there is no field {field!r}; pass field= one of {list(record)!r:.200}"
                raise FormatError(f"{file}, {place} {line}: {problem}")
            if not text.isascii():
                checked_text(text, f"{file}, {place} {line}: the text")
            yield line, text, record.get("id")


def _stamp(file: Path) -> tuple[int, int]:
    status = file.stat()
    return status.st_size, status.st_mtime_ns
