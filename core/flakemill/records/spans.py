"""Arrow's rows on their way from a reader to a writer, with no object for each.

Rows travel so only where nothing on the way runs a script's code, which could tell the difference.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from flakemill.records.loops import Meter, Rows, indices_of, table_rows, visiting
from flakemill.records.rows import Chunk, Row, Source


@dataclass(frozen=True)
class Span:
    """Some rows of one chunk."""

    source: Source
    chunk: Chunk
    positions: Sequence[int]  # in the source, of every row of the chunk
    indices: Sequence[int]  # in the chunk, rising

    @classmethod
    def whole(cls, source: Source, chunk: Chunk, positions: Sequence[int]) -> "Span":
        return cls(source, chunk, positions, range(len(positions)))

    def row(self, index: int) -> Row:
        return self.source.chunk_row(self.chunk, index, self.positions[index])

    def rows(self, passed: Meter | None = None) -> Rows:
        """For a span that is whole."""
        return table_rows(self.chunk, self.positions, self.source, passed)

    def visit(self) -> Rows:
        """One object, which stands for each row in turn. So whoever takes it must not keep it."""
        return visiting(self.source.chunk_row(self.chunk, 0, 0), self.positions, self.indices)

    def narrowed(self, visited: Iterator[Row]) -> "Span":
        """The rows that a loop over `visit()` has passed on."""
        return replace(self, indices=indices_of(visited))


Spans = Iterator[Span]
InSpans = Callable[..., Spans]
