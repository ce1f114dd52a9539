"""The packages that a flake asks for, and the locked toolchains that they make."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from flakemill.host.project import flake
from flakemill.host.toolchain.locked import Downloads

Option = Literal["pythonPackages", "packages"]
Request = dict[Option, list[str]]


def requests(root: Path) -> dict[str, Request]:
    """Those of the steps that ask for any, by owner, and that of the shell."""
    answer: dict[str, Request] = flake.ask(root, "packages")
    return answer


def toolchains(root: Path, wanted: Iterable[Request]) -> list[Downloads]:
    """The flake's locked toolchain with the packages of each distinct request. Fails if the lock is stale."""
    distinct = {repr(request): {"pythonPackages": [], "packages": [], **request} for request in wanted}
    answer: list[Downloads] = flake.ask(root, "lockedDownloads", list(distinct.values()))
    return answer


def every_toolchain(root: Path) -> list[Downloads]:
    return toolchains(root, [{}, *requests(root).values()])
