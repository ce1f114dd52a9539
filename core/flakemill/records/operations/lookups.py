"""Which fields of a record a function can look at, so that other columns need not become Python objects."""

import dis
import re
from functools import lru_cache
from types import CodeType, FunctionType

# Ways to reach a function's argument without naming it.
_INTROSPECTION = {"locals", "vars", "eval", "exec", "breakpoint", "set_trace", "f_locals"}
# What follows the record in `record["name"]`, `record.get("name")` and `record.get("name", constant)`.
_LOOKUP = re.compile(
    r"LOAD_CONST (BINARY_SUBSCR|BINARY_OP\[\]) "
    r"|LOAD_(METHOD|ATTR)get LOAD_CONST (LOAD_(CONST|SMALL_INT) )?(PRE)?CALL "
)


def fields_read(function: object) -> list[str] | None:
    """The names that a function looks up in its argument, or None if it may use that in any other way."""
    return _fields_read(function.__code__) if type(function) is FunctionType else None


@lru_cache(maxsize=256)
def _fields_read(code: CodeType) -> list[str] | None:
    if not code.co_argcount or code.co_varnames[0] in code.co_cellvars or _INTROSPECTION & set(code.co_names):
        return None
    record, names = code.co_varnames[0], []
    steps = list(dis.get_instructions(code))
    for at, step in enumerate(steps):
        if "FAST" not in step.opname or record not in (
            step.argval if type(step.argval) is tuple else [step.argval]
        ):
            continue
        after = steps[at + 1 : at + 5]
        if step.opname not in ("LOAD_FAST", "LOAD_FAST_BORROW") or not _LOOKUP.match(
            "".join(map(_spelt, after))
        ):
            return None
        names.append(next(it.argval for it in after if it.opname == "LOAD_CONST"))
    return list(dict.fromkeys(names)) if all(type(name) is str for name in names) else None


def _spelt(step: dis.Instruction) -> str:
    if step.opname in ("LOAD_METHOD", "LOAD_ATTR"):
        return f"{step.opname}{step.argval} "
    return f"{step.opname}{step.argrepr if step.opname == 'BINARY_OP' else ''} "
