"""Where this machine finds a source's pinned files: `--mirror`, and `[mirrors]` in the user's configuration.

A download that has a mirror carries it as `mirror`. The hashes are checked as ever, so no store path moves.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import typer

from flakemill.errors import FormatError
from flakemill.host import configuration
from flakemill.host.project.plan import Plan, family_of

_EXAMPLE = '[mirrors]\n"s3://bucket/crawl" = "/mnt/crawl"'


def assign(plan: Plan, arguments: Sequence[str]) -> None:
    """Apply `--mirror NAME=LOCATION` to the plan's downloads."""
    pinned: dict[str, list[dict[str, Any]]] = {}
    for owner, node in plan.nodes.items():
        pinned.setdefault(family_of(owner).removeprefix("datasets."), []).extend(node.downloads)
    mirrors: dict[str, str] = {}
    for argument in arguments:
        name, _, location = argument.removeprefix(".#").removeprefix("datasets.").partition("=")
        if not location or not pinned.get(name):
            known = ", ".join(name for name in pinned if pinned[name]) or "this build has none"
            raise typer.BadParameter(
                f"write NAME=LOCATION, where NAME is a dataset with a pinned source ({known}).",
                param_hint="--mirror",
            )
        if mirrors.setdefault(name, location) != location:
            raise typer.BadParameter(f"given twice for {name}.", param_hint="--mirror")
        # Other datasets that pin the same files get them from there too.
        paths = {download["storePath"] for download in pinned[name]}
        for download in (each for downloads in pinned.values() for each in downloads):
            if download["storePath"] in paths:
                download["mirror"] = location


def origin(download: Mapping[str, Any]) -> str:
    """Where the flake says that a download is."""
    declared = download.get("location") or download.get("url")
    return str(declared or f"hf://{download['repoType']}s/{download['repo']}")


def configured() -> dict[str, str]:
    mirrors = configuration.table("mirrors")
    if not all(map(_is_location, mirrors.values())):
        raise FormatError(
            f"{configuration.file()} takes absolute folders or URLs as mirrors, as in:\n{_EXAMPLE}"
        )
    return {key.rstrip("/"): value for key, value in mirrors.items()}


def _is_location(value: object) -> bool:
    return isinstance(value, str) and (value.startswith(("/", "~/")) or "://" in value)


def mirror_of(download: Mapping[str, Any], settings: Mapping[str, str]) -> str | None:
    """The flag wins, then a setting for the dataset's name, then that for the longest start of its origin."""
    if named := download.get("mirror") or settings.get(download["owner"].removeprefix("datasets.")):
        return str(named)
    declared = origin(download).rstrip("/")
    start = max((key for key in settings if f"{declared}/".startswith(f"{key}/")), key=len, default=None)
    return None if start is None else settings[start].rstrip("/") + declared.removeprefix(start)
