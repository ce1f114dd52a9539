"""What each field of a batch is padded with."""

import re
import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from flakemill._arguments import whole_number
from flakemill.errors import InvalidValueError

IGNORED_LABEL = -100  # by PyTorch's cross entropy, and so by transformers
_BY_NAME = {
    r"masks?(_|$)|(^|_)(token_type|position|segment)_ids(_|$)": 0,
    r"(^|_)(labels|label_ids)(_|$)": IGNORED_LABEL,
}


@dataclass(frozen=True)
class Padding:
    pad_id: int | None
    by_field: dict[str, int]
    max_length: int | None
    return_lengths: bool

    @classmethod
    def checked(cls, pad_id: Any, max_length: int | None, return_lengths: bool) -> "Padding":
        def value(given: object, name: str) -> int:
            return whole_number(given, name, least=-(2**63))

        by_field = pad_id if isinstance(pad_id, Mapping) else {}
        return cls(
            None if pad_id is None or pad_id is by_field else value(pad_id, "pad_id"),
            {str(name): value(given, f"pad_id[{name!r}]") for name, given in by_field.items()},
            None if max_length is None else whole_number(max_length, "max_length", least=1),
            bool(return_lengths),
        )

    def of_field(self, name: str) -> int | None:
        """The value that the caller gave this field, or that its name implies."""
        if name in self.by_field:
            return self.by_field[name]
        key = name.rpartition(".")[2].lower()
        return next((value for pattern, value in _BY_NAME.items() if re.search(pattern, key)), None)

    def of_ids(self, name: str, sample: NDArray[Any]) -> int | None:
        """`pad_id`, for a field that nothing else decides. `sample` has some of the field's values."""
        is_mask = self.pad_id != 0 and len(sample) > 2 and np.isin(sample, (0, 1)).all()
        is_labels = self.pad_id != IGNORED_LABEL and IGNORED_LABEL in sample
        if self.pad_id is not None and name and (is_mask or is_labels):
            what, value = ("a mask", 0) if is_mask else ("labels", IGNORED_LABEL)
            key = name if name.isdecimal() else repr(name)
            warnings.warn(
                f"field {name} looks like {what}, and is padded with pad_id={self.pad_id}; "
                f"give each field its own, as in pad_id={{..., {key}: {value}}}",
                stacklevel=2,
            )
        return self.pad_id

    def refuse_other_fields(self, names: Collection[str]) -> None:
        if unknown := sorted(self.by_field.keys() - set(names)):
            raise InvalidValueError(
                f"pad_id names the field {unknown[0]!r}, but the fields are {list(names)}"
            )
