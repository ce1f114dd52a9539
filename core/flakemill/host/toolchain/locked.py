"""Putting the locked toolchain in the Nix store, and keeping it there."""

import hashlib
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from pathlib import Path
from typing import NotRequired, TypedDict

from filelock import FileLock

from flakemill._files import cache_folder
from flakemill.errors import BuildError, FetchError
from flakemill.host import library, nix, output
from flakemill.host.nix import evaluation, realise
from flakemill.host.toolchain import package_cache
from flakemill.host.toolchain.package_cache import CondaTree, Package

FORMAT = 2
PARALLEL_DOWNLOADS = 6
PIP_PROCESSES = 2


class Built(TypedDict):
    derivation: str
    path: str
    needs: list[str]  # the store paths of its downloads


class Downloads(TypedDict):
    """An environment's `downloads` in Nix. It may come from another revision of flakemill."""

    format: int
    python: str
    conda: CondaTree
    wheels: list[Package]  # and source archives
    programs: NotRequired[list[Package]]  # the conda packages of `packages`, from format 2 on
    built: list[Built]
    requirements: list[str]  # the versions of its own packages that the core works with


def files_of(wanted: Downloads) -> list[Package]:
    """The downloads that are each a store path of their own."""
    return [*wanted["wheels"], *wanted.get("programs", ())]


def own_downloads(attribute: str = "downloads") -> Downloads:
    """The locked toolchain of this very flakemill. "cli.downloads" adds what `nix run` needs."""
    file = library.folder() / "prepare" / "toolchains" / "environment.nix"
    wanted: Downloads = evaluation.evaluate_file(file, attribute, system="x86_64-linux", toolchain="locked")
    return wanted


def roots_folder() -> Path:
    """Garbage-collector roots, apart for each store that the environment selects."""
    store = repr([os.environ.get("NIX_REMOTE", ""), os.environ.get("NIX_CONFIG", "")])
    return cache_folder() / "roots" / f"toolchain-{hashlib.sha256(store.encode()).hexdigest()[:12]}"


def ensure_locked(wanted: Downloads | None = None) -> None:
    """Fetch and build what the store lacks of a locked toolchain, by default our own, and give it roots."""
    wanted = wanted or own_downloads()
    if wanted["format"] > FORMAT:
        raise BuildError(
            "This flake pins a newer flakemill, whose lock this one cannot read. Upgrade flakemill."
        )
    roots = {built["path"]: roots_folder() / Path(built["path"]).name for built in wanted["built"]}
    if nix.missing(roots):
        with exclusively():
            if absent := nix.missing(roots):
                _install(wanted, [built for built in wanted["built"] if built["path"] in absent])
                for path in absent:  # a link that outlived its store is no root
                    roots[path].unlink(missing_ok=True)
    with suppress(OSError, nix.NixError):  # a build has a root of its own, and warns if that fails
        for path, link in roots.items():
            if not link.is_symlink():
                nix.add_root(link, path)


def exclusively() -> FileLock:
    """A lock on the toolchain's cache. Two builds that start together then download once."""
    return FileLock(cache_folder() / "toolchain.lock")


def ensure_downloads(wanted: Downloads) -> None:
    """Put all of a toolchain's downloads in the store, even if it is built and no longer needs them."""
    with exclusively():
        _add_downloads(wanted, wanted["built"])


def _install(wanted: Downloads, parts: Sequence[Built]) -> None:
    _add_downloads(wanted, parts)
    output.note("Building the locked toolchain.")
    # All inputs are here, so no binary cache is worth waiting for.
    flags = ["--max-jobs", "auto", "--option", "substitute", "false"]
    realise.realise([built["derivation"] for built in parts], {}, flags)


def _add_downloads(wanted: Downloads, parts: Sequence[Built]) -> None:
    conda = wanted["conda"]
    absent = nix.missing(path for built in parts for path in built["needs"])
    files, python = [file for file in files_of(wanted) if file["path"] in absent], wanted["python"]
    packages = conda["packages"] if conda["path"] in absent else []
    _download(packages, python)
    # Unpacking takes one core, so the rest is fetched meanwhile.
    with ThreadPoolExecutor(1) as background:
        unpacking = background.submit(_add_tree, conda) if packages else None
        _download(files, python)
        nix.add_fixed([package_cache.cached(file) for file in files], recursive=False)
        if unpacking:
            output.note("Unpacking the locked toolchain into the Nix store.")
            unpacking.result()


def _download(files: Sequence[Package], python: str) -> None:
    files = [file for file in files if not package_cache.is_cached(file)]
    if not files:
        return
    from rich.progress import track  # these two are slow to import

    from flakemill.host.toolchain import source_archives

    packages = [file for file in files if "subdir" in file]
    sources = [file for file in files if "buildWith" in file]
    wheels = [file for file in files if file not in packages + sources]
    counts = {"conda packages": len(packages), "wheels": len(wheels), "source archives": len(sources)}
    listed = ", ".join(f"{kind}: {count}" for kind, count in counts.items() if count)
    output.note(f"Downloading the locked toolchain ({listed}).")
    # pip takes one version of a package at a time, and a source may be built with another than the step's.
    count = max([PIP_PROCESSES, *Counter(wheel["name"] for wheel in wheels).values()])
    wheels.sort(key=lambda wheel: wheel["name"])
    groups = filter(None, (wheels[start::count] for start in range(count)))
    pool = ThreadPoolExecutor(PARALLEL_DOWNLOADS)
    try:
        jobs = [pool.submit(package_cache.fetch_wheels, group, python) for group in groups]
        jobs += [pool.submit(package_cache.fetch_conda, package) for package in packages]
        jobs += [pool.submit(source_archives.fetch, source, python) for source in sources]
        done, console, hidden = as_completed(jobs), output.stderr, not output.stderr.is_terminal
        for job in track(done, "downloading", len(jobs), console=console, transient=True, disable=hidden):
            job.result()
    finally:
        pool.shutdown(cancel_futures=True)


def _add_tree(conda: CondaTree) -> None:
    scratch = cache_folder() / "unpacking"
    shutil.rmtree(scratch, ignore_errors=True)  # left by a run that was killed
    tree = scratch / conda["name"]
    tree.mkdir(parents=True)
    try:
        for package in conda["packages"]:
            package_cache.unpack_conda(package, tree, conda["exclude"])
        if nix.add_fixed([tree], recursive=True) != [conda["path"]]:
            raise FetchError(
                f"The toolchain changed while it was unpacked in {scratch}. Set XDG_CACHE_HOME to a folder "
                "on a file system that keeps symbolic links, executable bits and the case of names."
            )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
