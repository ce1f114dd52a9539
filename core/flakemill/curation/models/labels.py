"""Which of a classifier's labels is scored."""

from flakemill.errors import InvalidValueError

_SHOWN = 20


def no_such_label(model: object, label: object, names: list[str]) -> InvalidValueError:
    problem = "has several labels" if label is None else f"has no label {label!r}"
    listed = ", ".join(map(repr, names[:_SHOWN])) + ", ..." * (len(names) > _SHOWN)
    return InvalidValueError(
        f"{model} {problem}. Pass one of these as label=, to get its probability: {listed}."
    )
