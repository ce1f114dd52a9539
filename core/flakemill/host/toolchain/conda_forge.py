"""Choosing packages of conda-forge, through py-rattler, for a machine like the locked toolchain."""

import asyncio
import difflib
from collections.abc import Iterable, Sequence

import rattler
from rattler.exceptions import GatewayError, InvalidMatchSpecError, SolverError

from flakemill._files import cache_folder
from flakemill.errors import FetchError
from flakemill.host.toolchain import package_cache
from flakemill.host.toolchain.package_cache import Package


async def _refuse_unknown(gateway: rattler.Gateway, specs: Sequence[rattler.MatchSpec]) -> None:
    channels = [package_cache.conda_channel()]
    for name in (str(spec.name.normalized) for spec in specs):
        if not any(await gateway.query(channels, ["linux-64", "noarch"], [name], recursive=False)):
            known = {other.normalized for other in await gateway.names(channels, ["linux-64", "noarch"])}
            near = " or ".join(f"`{other}`" for other in difflib.get_close_matches(name, known - {name}))
            advice = f"Did you mean {near}?" if near else "Look up its name there."
            raise FetchError(f"conda-forge has no package `{name}` for x86-64 Linux. {advice}")


async def _solve(
    wanted: Sequence[str], python: str, glibc: str, prefer: Sequence[Package]
) -> list[rattler.RepoDataRecord]:
    channels = [package_cache.conda_channel()]
    settings = rattler.Config.load_from_default_locations("flakemill")
    gateway = rattler.Gateway.from_config(settings, cache_dir=cache_folder() / "conda-forge")
    specs = [rattler.MatchSpec(line) for line in wanted]
    await _refuse_unknown(gateway, specs)
    files = {package["name"]: package["file"] for package in prefer}
    offered = await gateway.query(channels, ["linux-64", "noarch"], list(files), recursive=False)
    machine = {"__glibc": glibc, "__linux": "5.14", "__unix": "0"}
    return await rattler.solve(
        channels,
        specs,
        gateway,
        platforms=["linux-64", "noarch"],
        locked_packages=[it for each in offered for it in each if files[it.name.normalized] == it.file_name],
        virtual_packages=[
            rattler.GenericVirtualPackage(
                rattler.PackageName(name), rattler.Version(at), rattler.BuildString("0")
            )
            for name, at in machine.items()
        ],
        # A program in Python sees the step's packages, and what a compiler makes runs on the step's glibc.
        constraints=[f"python {python}.*", f"sysroot_linux-64 {glibc}.*"],
    )


def solve(wanted: Sequence[str], python: str, glibc: str, prefer: Iterable[Package] = ()) -> list[Package]:
    """All that `wanted` needs, by name. Those in `prefer` hold where they fit, and a later one outranks."""
    try:
        records = asyncio.run(_solve(wanted, python, glibc, list(prefer)))
    except (SolverError, InvalidMatchSpecError) as error:
        raise FetchError(str(error).strip()[:2000]) from error
    except GatewayError as error:
        raise FetchError(f"Could not ask conda-forge: {error}\n{package_cache.CONDA_MIRROR}") from error
    if unhashed := [record.file_name for record in records if not record.sha256]:
        raise FetchError(f"The channel gives no SHA-256 for {unhashed[0]}. Ask for a newer version.")
    return [
        Package(
            name=record.name.normalized,
            version=str(record.version),
            subdir=record.subdir,
            file=record.file_name,
            sha256=(record.sha256 or b"").hex(),
        )
        for record in sorted(records, key=lambda record: record.name.normalized)
    ]
