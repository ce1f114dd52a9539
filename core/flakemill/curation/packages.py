"""The optional packages behind some functions."""

from importlib import import_module
from typing import Any

from flakemill.errors import MissingPackageError


def missing(user: str, requirement: str, extra: str) -> MissingPackageError:
    return MissingPackageError(
        f'{user} needs {requirement}. In a step, add `pythonPackages = [ "{requirement}" ];` and run '
        f"`flakemill lock`. Elsewhere, install `flakemill[{extra}]`."
    )


def optional(module: str, user: str, requirement: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise missing(user, requirement, extra) from error
