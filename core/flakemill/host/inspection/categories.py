"""How often each value occurs in the columns that hold categories."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from flakemill.formats.compression import compression_of
from flakemill.formats.names import Record, format_of

_MOST_VALUES = 30  # of a column that no feature declares to be labels
_LONGEST_VALUE = 40
_ROWS_AT_ONCE = 1 << 16


def _is_parquet(path: Path | None) -> bool:
    return path is not None and format_of(path) == "parquet" and not compression_of(path)


def label_names(path: Path | None) -> dict[str, list[str]]:
    """Of each column that `datasets` knows as a `ClassLabel`."""
    if path is None or format_of(path) not in ("parquet", "arrow"):
        return {}
    import pyarrow as pa

    from flakemill.formats.arrow_types.features import features_of
    from flakemill.results.measure import arrow_schema

    try:
        features = features_of(arrow_schema(path)).items()
    except (pa.ArrowException, OSError):  # reading its records tells of damage
        return {}
    return {
        name: list(map(str, it.get("names") or ()))
        for name, it in features
        if isinstance(it, dict) and it.get("_type") == "ClassLabel"
    }


def label_of(value: object, names: list[str]) -> str | None:
    return names[value] if type(value) is int and 0 <= value < len(names) else None


@dataclass
class Categories:
    """Those of one group of files. A column is given up once it has long values or many."""

    labels: dict[str, list[str]] = field(default_factory=dict)
    counts: dict[str, Counter[Any]] = field(default_factory=dict)
    given_up: set[str] = field(default_factory=set)
    rows: int = 0

    def add(self, record: Record) -> None:
        self.rows += 1
        for name, value in record.items():
            self._count(name, value, 1)

    def _count(self, name: str, value: object, times: int) -> None:
        if name in self.given_up or value is None:
            return
        seen = self.counts.setdefault(name, Counter())
        if isinstance(value, int) or (isinstance(value, str) and len(value) <= _LONGEST_VALUE):
            seen[type(value), value] += times  # or True would count as 1
            if len(seen) <= _MOST_VALUES or name in self.labels:
                return
        self.given_up.add(name)
        del self.counts[name]

    def count_in_full(self, paths: list[Path | None]) -> bool:
        """Count again over all rows, if the files can give single columns. Says whether it did."""
        if not self.counts or not all(map(_is_parquet, paths)):
            return False
        import pyarrow.parquet as pq

        wanted, self.counts, self.rows = list(self.counts), {}, 0
        for path in paths:
            with pq.ParquetFile(path) as file:
                self.rows += file.metadata.num_rows
                names = [name for name in wanted if name in file.schema_arrow.names]
                for batch in file.iter_batches(_ROWS_AT_ONCE, columns=names):
                    for name in [name for name in names if name not in self.given_up]:
                        for each in batch[name].value_counts().to_pylist():
                            self._count(name, each["values"], each["counts"])
        return True

    def columns(self, *, with_data: bool) -> list[dict[str, Any]]:
        """Labels in their order, and other values by frequency. Without data, only labels, which are none."""
        found = []
        for name, seen in self.counts.items():
            names = self.labels.get(name)
            if names is None and not (with_data and 2 * len(seen) <= seen.total()):
                continue
            values = {(int, number): seen[int, number] for number in range(len(names or ()))}
            values |= sorted(seen.items(), key=lambda item: (-item[1], str(item[0][1])))
            if missing := self.rows - seen.total():
                values[type(None), None] = missing  # type: ignore[index]
            listed = [
                {"value": value, "label": label_of(value, names or []), "count": count}
                for (_, value), count in values.items()
            ]
            found.append({"column": name, "count": self.rows, "values": listed})
        return found
