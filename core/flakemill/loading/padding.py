"""What each field of a batch is padded with."""

import re
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill._arguments import whole_number
from flakemill.errors import InvalidValueError

IGNORED_LABEL = -100  # by PyTorch's cross entropy, and so by transformers
ITEMS_SAMPLED = 64
_BY_NAME = {
    r"masks?(_|$)|(^|_)(token_type|position|segment)_ids(_|$)": 0,
    r"(^|_)(labels|label_ids)(_|$)": IGNORED_LABEL,
}
_NAME_OF_IDS = re.compile(r"(^|_)inputs?(_|$)|^(masked_)?(ids|tokens|token_ids)$")


class Padding:
    def __init__(self, dataset: Any, pad_id: Any, max_length: int | None, return_lengths: bool) -> None:
        def value(given: object, name: str) -> int:
            return whole_number(given, name, least=-(2**63))

        by_field = pad_id if isinstance(pad_id, Mapping) else {}
        self.by_field = {str(name): value(given, f"pad_id[{name!r}]") for name, given in by_field.items()}
        self.pad_id = None if pad_id is None or pad_id is by_field else value(pad_id, "pad_id")
        self.max_length = None if max_length is None else whole_number(max_length, "max_length", least=1)
        self.return_lengths = bool(return_lengths)
        self._dataset = dataset
        self._by_content: dict[str, int | None] = {}

    def by_name(self, name: str) -> int | None:
        """The value that the caller gave this field, or that its name implies."""
        if name in self.by_field:
            return self.by_field[name]
        return next((value for pattern, value in _BY_NAME.items() if re.search(pattern, _key(name))), None)

    def by_content(self, name: str) -> int | None:
        """For a field that nothing else decides. It is settled once, so that all batches agree."""
        if name not in self._by_content:
            self._by_content[name] = self._settled(name)
        return self._by_content[name]

    def _settled(self, name: str) -> int | None:
        if not name or _NAME_OF_IDS.search(_key(name)) or name not in self._sample:
            return self.pad_id
        if any(IGNORED_LABEL in row for row in self._sample[name]):
            return IGNORED_LABEL
        # A value for each token of another field is a mask, a label or a tag, and seldom more ids.
        lengths = {other: list(map(len, rows)) for other, rows in self._sample.items()}
        in_step = [other for other in lengths if other != name and lengths[other] == lengths[name]]
        if self._holds_flags(name):
            is_doubtful = self.pad_id != 0 and len(lengths) > 1
        else:
            is_doubtful = self.pad_id != IGNORED_LABEL and any(map(self._may_hold_ids, in_step))
        if is_doubtful and self.pad_id is not None:
            raise InvalidValueError(
                f"field {name} may be a mask or labels, which must not be padded with pad_id={self.pad_id}. "
                f"Give each of the fields {', '.join(lengths)} its own value, as in pad_id={{field: value}}: "
                f"{self.pad_id} for ids, 0 for a mask and {IGNORED_LABEL} for labels"
            )
        return self.pad_id

    def _holds_flags(self, name: str) -> bool:
        return all(np.isin(row, (0, 1)).all() for row in self._sample[name])

    def _may_hold_ids(self, name: str) -> bool:
        has_ignored = any(IGNORED_LABEL in row for row in self._sample[name])
        return self.by_name(name) is None and not has_ignored and not self._holds_flags(name)

    @cached_property
    def _sample(self) -> dict[str, list[NDArray[Any]]]:
        """The flat fields of integers, in items from all over the dataset."""
        length, found = len(self._dataset), dict[str, list[NDArray[Any]]]()
        for index in sorted({length * number // ITEMS_SAMPLED for number in range(ITEMS_SAMPLED) if length}):
            for name, value in fields(self._dataset[index]):
                if (row := np.asarray(value)).ndim == 1 and (row.dtype.kind in "iu" or not row.size):
                    found.setdefault(name, []).append(row)
        return found

    def refuse_other_fields(self, names: Collection[str]) -> None:
        if unknown := sorted(self.by_field.keys() - set(names)):
            raise InvalidValueError(
                f"pad_id names the field {unknown[0]!r}, but the fields are {list(names)}"
            )


def _key(name: str) -> str:
    return name.rpartition(".")[2].lower()


def fields(item: object, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each value of an item, however its tuples and dicts are nested, with its name."""
    if not isinstance(item, Mapping | tuple):
        yield name, item
        return
    for key, label in field_names(item, name).items():
        yield from fields(item[key], label)


def field_names(item: Mapping[Any, Any] | tuple[Any, ...], name: str) -> dict[Any, str]:
    """The name of each field, by its key or place."""
    keys = item if isinstance(item, Mapping) else range(len(item))
    pairs = zip(keys, getattr(item, "_fields", keys), strict=True)
    return {key: f"{name}.{label}" if name else str(label) for key, label in pairs}
