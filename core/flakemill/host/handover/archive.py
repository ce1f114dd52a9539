"""Writing one file with all that a rebuild needs. docs/reference/formats.md describes the format."""

import json
import os
import re
import shlex
import shutil
import tarfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypedDict
from urllib.parse import quote

import zstandard

from flakemill._files import sha256_of
from flakemill.builder.narhash import nar_hash
from flakemill.errors import BuildError
from flakemill.formats.compression import compression_of
from flakemill.host import nix
from flakemill.host.builds import this_machine
from flakemill.host.handover.replacing import scratch_beside
from flakemill.host.nix import rebuild_inputs, store_paths
from flakemill.host.project import flake
from flakemill.host.project.plan import Plan
from flakemill.host.toolchain import locked
from flakemill.results import manifest
from flakemill.results.integrity import files_in

VERSION = 1
INDEX, SEAL, EXPECTED = "archive.json", "archive.sha256", "expected.sha256"
PROJECT, STORE = "project", "store"

_LEVEL = 6
_SAMPLES, _SAMPLE_SIZE = 128, 1 << 17
_INSTRUCTIONS = """This archive holds all that is needed to build {owner} again, with no network.
It was made on {system}, with {nix} and the {toolchain} toolchain.

With flakemill, `flakemill restore FILE DIR` checks it and says how to go on.

With Nix alone, unpack it into an empty folder with `tar --zstd -xf FILE`, and run this there. Nix must use
its usual store at /nix, as `result` will be a link into that. The build first compiles flakemill.

    export NIX_CONFIG="extra-experimental-features = nix-command flakes"
    nix copy --all --from "file://$PWD/store"
    nix build --offline {installable}
    sha256sum --check expected.sha256

project/ is the project. store/ is a Nix binary cache with flakemill's source, the data and the toolchain.
"""


class Index(TypedDict):
    version: int
    name: str
    toolchain: str
    flake: str  # the folder of flake.nix, relative to the project
    paths: list[str]  # in the binary cache
    hashes: dict[str, str]  # the NAR hash of each other entry at the top


def write_archive(root: Path, plan: Plan, target: Path, announce: Callable[[int, int], None]) -> None:
    """Archive the plan's one target, which is built. `announce` gets its likely size, and that unpacked."""
    (owner,) = plan.targets
    if os.path.lexists(target) and not (target.is_file() and compression_of(target) == "zstd"):
        raise BuildError(f"{target} exists and is no archive. Name a new file, such as data.tar.zst.")
    described = flake.metadata(root)
    project = nix.real_path(plan.flake or rebuild_inputs.source_path(described["locked"]["narHash"]))
    if link := outward_link(project):
        raise BuildError(
            f"{link} is a link that leads out of the project, which an archive cannot hold. "
            "Take it out of Git (`git rm --cached`), or put the file in its place."
        )
    inputs = _inputs(described["locks"], plan)
    paths = [*_downloads(plan), *inputs.values()]
    paths = sorted(set(store_paths.query("requisites", paths)))
    announce(*_sizes([project, *map(nix.real_path, paths)]))

    toolchain, folder = plan.toolchain.name, described["locked"].get("dir", ".")
    attribute = f"locked.{owner}" if toolchain == "locked" else owner
    query = "" if folder == "." else f"?dir={quote(folder)}"
    with scratch_beside(target) as scratch:
        top = scratch / "top"
        _copy_project(project, top / PROJECT)
        _complete_lock(top / PROJECT / folder / "flake.lock", described["locks"], inputs)
        _copy_store(paths, top / STORE)
        (top / EXPECTED).write_bytes(_checksums(nix.real_path(plan.nodes[owner].path)))
        (top / "README.txt").write_text(
            _INSTRUCTIONS.format(
                owner=owner,
                system=nix.settings()["system"],
                nix=nix.version_line(),
                toolchain=toolchain,
                installable=shlex.quote(f"path:./{PROJECT}{query}#{attribute}"),
            )
        )
        index = Index(
            version=VERSION, name=owner, toolchain=toolchain, flake=folder, paths=paths, hashes=hashes_in(top)
        )
        (top / INDEX).write_text(json.dumps(index, indent=2) + "\n")
        (top / SEAL).write_bytes(seal_of(top))
        with (scratch / "file").open("wb") as file:
            pack(top, file)
        (scratch / "file").replace(target)


def hashes_in(top: Path) -> dict[str, str]:
    return {entry.name: nar_hash(entry) for entry in sorted(top.iterdir()) if entry.name not in (INDEX, SEAL)}


def seal_of(top: Path) -> bytes:
    return f"{sha256_of(top / INDEX)}  {INDEX}\n".encode()


def _downloads(plan: Plan) -> list[str]:
    """Put in the store all that the result was made from, which may be gone while the result is there."""
    nodes = list(plan.nodes.values())
    # A frozen result goes along as it is, and so does all that it takes to run its step again.
    leaves = rebuild_inputs.leaves(it.derivation for node in nodes for it in (node.work, node.thawed))
    packages = []
    for toolchain in plan.toolchain_downloads():  # whole, as `nix develop` takes more than a step
        locked.ensure_downloads(toolchain)
        packages += [item["path"] for item in (toolchain["conda"], *locked.files_of(toolchain))]
    if nix.missing(leaves):
        this_machine.provide_inputs(plan, nodes)
        rebuild_inputs.realise(leaves[path] for path in sorted(nix.missing(leaves)))
    return [*leaves, *packages]


def _inputs(lock: dict[str, Any], plan: Plan) -> dict[str, str]:
    """The store paths of the flake's inputs, by their name in the lock."""
    pins = {
        name: node["locked"] for name, node in lock["nodes"].items() if "narHash" in node.get("locked", {})
    }
    paths = {name: rebuild_inputs.source_path(pin["narHash"]) for name, pin in pins.items()}
    for name, path in paths.items():
        is_unused = plan.toolchain.name == "locked" and pins[name].get("repo") == "nixpkgs"
        # From 2.35, Nix reads an input where it lies. One that it cannot reach, it has not read.
        if not is_unused and nix.missing([path]):
            with suppress(nix.NixError):
                rebuild_inputs.store_input(pins[name])
    absent = nix.missing(paths.values())
    return {name: path for name, path in paths.items() if path not in absent}


def _complete_lock(file: Path, lock: dict[str, Any], inputs: dict[str, str]) -> None:
    """Nix takes a locked input from the store, but looks for a clone with unsaved changes where it was."""
    for name, path in inputs.items():
        pin = lock["nodes"][name]["locked"]
        if pin["type"] == "git" and "rev" not in pin:
            kept = {key: pin[key] for key in ("narHash", "dir") if key in pin}
            lock["nodes"][name]["locked"] = {"type": "path", "path": path, **kept}
    if not file.exists() or json.loads(file.read_bytes()) != lock:
        file.write_text(json.dumps(lock, indent=2, sort_keys=True) + "\n")


def outward_link(project: Path) -> Path | None:
    """The first link that would lead elsewhere once the project has moved."""
    for link in sorted(path for path in project.rglob("*") if path.is_symlink()):
        name = link.relative_to(project)
        climbs = os.path.normpath(name.parent / link.readlink()).split("/")[0] in ("", "..")
        if climbs or not Path(os.path.realpath(link)).is_relative_to(project.resolve()):
            return name
    return None


def _copy_project(project: Path, target: Path) -> None:
    shutil.copytree(project, target, symlinks=True, ignore=shutil.ignore_patterns(".git"))
    for path in [target, *target.rglob("*")]:
        if not path.is_symlink():
            path.chmod(path.stat().st_mode | 0o200)
    for link in [path for path in target.rglob("*") if path.is_symlink()]:
        tidy = os.path.normpath(link.readlink())  # as newer Pythons unpack it, which its hash must survive
        link.unlink()
        link.symlink_to(tidy)


def _copy_store(paths: Sequence[str], target: Path) -> None:
    rebuild_inputs.copy_to_cache(paths, target)
    for note in target.glob("*.narinfo"):
        # How a download got into this store, and who signed it, differ from one machine to the next.
        keys = "Deriver|Sig" if "\nCA: " in (text := note.read_text()) else "Deriver"
        note.write_text(re.sub(rf"(?m)^({keys}): .*\n", "", text))


def _checksums(result: Path) -> bytes:
    """As `sha256sum` writes them, for a build whose link is `result`."""
    lines = []
    for name, path in files_in(result).items():
        if name != manifest.NAME:  # it says whether the sandbox was on, which is no part of the data
            spelt = name.translate({ord("\\"): "\\\\", ord("\n"): "\\n", ord("\r"): "\\r"})
            lines.append("\\" * (spelt != name) + f"{sha256_of(path)}  result/{spelt}\n")
    return os.fsencode("".join(lines))


def _sizes(tops: Sequence[Path]) -> tuple[int, int]:
    """The size after compression, judged from evenly spaced samples, and the size before it."""
    paths = (path for top in tops for path in [top, *sorted(top.rglob("*"))])
    sizes = {path: path.stat().st_size for path in paths if not path.is_symlink() and path.is_file()}
    total, passed, ratios = sum(sizes.values()), 0, []
    stride = total // _SAMPLES + 1
    for path, size in sizes.items():
        for start in range(-passed % stride, size, stride):
            with path.open("rb") as file:
                sample = os.pread(file.fileno(), _SAMPLE_SIZE, max(0, min(start, size - _SAMPLE_SIZE)))
            ratios.append(len(zstandard.compress(sample, _LEVEL)) / len(sample))
        passed += size
    return round(total * sum(ratios) / len(ratios)), total


def pack(top: Path, file: BinaryIO) -> None:
    """The same bytes for the same files: no time or owner is kept, and zstd's threads change nothing."""

    def plain(entry: tarfile.TarInfo) -> tarfile.TarInfo:
        mode = 0o755 if entry.mode & 0o100 else 0o644
        return entry.replace(mtime=0, mode=mode, uid=0, gid=0, uname="", gname="", deep=False)

    settings = zstandard.ZstdCompressionParameters.from_level(
        _LEVEL, window_log=27, enable_ldm=True, threads=-1, write_checksum=True
    )
    compressor = zstandard.ZstdCompressor(compression_params=settings)
    with (
        compressor.stream_writer(file, closefd=False) as stream,
        tarfile.open(fileobj=stream, mode="w|") as tar,
    ):
        for entry in sorted(top.iterdir()):
            tar.add(entry, entry.name, filter=plain)
