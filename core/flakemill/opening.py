"""`open_result`. Like the command line, it lies above every folder, as a name leads through Nix."""

import os
from importlib.util import find_spec
from pathlib import Path

from flakemill._files import StrPath
from flakemill.errors import InvalidTypeError, InvalidValueError
from flakemill.results.result import Result as Result


def open_result(name: StrPath, *, flake: StrPath = ".", toolchain: str | None = None) -> Result:
    """Open a dataset by its name in the nearest flake, or a result, a copy or an export by its path.

    A name gives the result of the flake as it is now. If that is not built, it is an error: nothing is built,
    and an older result never stands in. Write "./name" for a folder that has a dataset's name. `flake` is
    where to look for the flake, and `toolchain` overrides the one that it names.
    """
    if not isinstance(name, str | os.PathLike) or not os.fspath(name):
        raise InvalidTypeError(f"open_result takes a dataset's name or a result's path, not {name!r}")
    # A step has neither Nix nor the part of flakemill that calls it.
    if isinstance(name, str) and "/" not in name and find_spec("flakemill.host"):
        from flakemill.host.builds import result_lookup
        from flakemill.host.nix import stores
        from flakemill.host.project.flake import plan as plan_of

        stores.choose()
        if result_lookup.is_name(name, Path(flake)):
            root = result_lookup.root_for(name, Path(flake))
            plan = plan_of(root, [name], toolchain, allow_stale=True)
            return result_lookup.current_result(root, plan, plan.only_target(name))
    result = Result(name)
    if not result.path.is_dir():
        raise InvalidValueError(f"{name} is a file. Open the folder of its result, or use read_records.")
    return result
