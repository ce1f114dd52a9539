"""What runs a vocabulary. The public classes differ in how they come by an engine, and in little else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from flakemill.tokenizers.engines.added import AddedToken, Finder, Span, cut
from flakemill.tokenizers.engines.inputs import each_text
from flakemill.tokenizers.engines.rows import flatten

Spec = dict[str, Any]  # the content of a tokenizer.json
Rows = tuple[NDArray[Any], NDArray[Any]]


class Frame(NamedTuple):
    """The ids that a post-processor puts around a text."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()

    def around(self, ids: list[int]) -> list[int]:
        return [*self.before, *ids, *self.after]


class Batch(NamedTuple):
    """One call of `encode_batch`. `careful(text)` gives a row's ids, or None if the plain ones will do."""

    texts: object
    threads: int
    frame: Frame
    allow_special: bool
    careful: Callable[[str], list[int] | None]


class Engine(ABC):
    """Turns text into ids and back. Its vocabulary never changes, and threads may share it."""

    name: str  # what `tok.backend` says

    def __init__(self, added: Sequence[AddedToken], size: int, id_limit: int) -> None:
        self.size = size
        self.id_limit = id_limit  # the largest id, plus one; above `size` where ids have gaps
        self.added = Finder(added)
        self.special = Finder(token for token in added if token.special)
        self.special_ids = frozenset(token.id for token in added if token.special)

    def encode_ordinary(self, text: str) -> list[int] | None:
        """A short cut: the ids of an exact `str` in which there is nothing to look out for, or else None."""
        return None

    @abstractmethod
    def encode(self, text: str, allow_special: bool) -> list[int]: ...

    def encode_prompt(self, text: str, written: Sequence[Span]) -> list[int]:
        """Special tokens count at the `written` places, and are text elsewhere."""
        ids: list[int] = []
        for part in cut(text, self.special.matches_at(text, written)):
            ids += self.encode(part, False) if isinstance(part, str) else [part]
        return ids

    def encode_batch(self, batch: Batch) -> Rows:
        def row(text: str) -> list[int]:
            ids = batch.careful(text)
            return batch.frame.around(self.encode(text, batch.allow_special)) if ids is None else ids

        return flatten(map(row, each_text(batch.texts)), self.id_limit)

    @abstractmethod
    def decode(self, ids: Iterable[int], skip_special: bool) -> str: ...

    @abstractmethod
    def token_id(self, name: str) -> int | None:
        """The id of a token that is spelt as in tokenizer.json."""

    @abstractmethod
    def token_name(self, id_: int) -> str: ...

    @abstractmethod
    def token_bytes(self, id_: int) -> bytes:
        """What the token adds to a text."""

    def width(self, id_: int) -> int:
        """A measure whose sum over the tokens of a text does not depend on how the text was divided."""
        return len(self.token_bytes(id_))
