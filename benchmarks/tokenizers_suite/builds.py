"""The Pythons that contenders run in: ours, the peers', and two other builds of our core."""

import json
import re
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path

import flakemill
from benchmarks._peers import made_once, peer_python
from benchmarks._process import ROOT, BenchmarkError, run_pinned
from flakemill.builder import cythonize
from flakemill.host import nix
from flakemill.host.toolchain import locked

OURS = "flakemill"
BY_NIX = "flakemill, built by Nix"
UNGUARDED = "flakemill, without noexcept"

# A peer's name, and what to install for it. The first is the library itself.
PEERS = {
    "gigatoken": ["gigatoken==0.10.0", "awkward==2.15.1"],
    "tokenizers 1.0": ["tokenizers==1.0.0"],
    "fastokens": ["fastokens==0.3.5"],
    "tokie": ["tokie==0.1.4"],
    "tiktoken": ["tiktoken==0.14.0"],
    "sentencepiece": ["sentencepiece==0.2.3"],
    "tokenizers 0.23": ["tokenizers==0.23.3"],
}
ENCODERS = ["gigatoken", "tokenizers 1.0", "fastokens", "tokie", "tiktoken"]
FAMILY_PEERS = ["tokenizers 1.0", "tokie", "gigatoken", "sentencepiece"]
TRAINERS = ["gigatoken", "tokenizers 0.23"]
NUMPY = "numpy==2.4.6"

# All but that of a comparison for `qsort`, which does not compile without.
NOEXCEPT = re.compile(r"(const void\* \w+, const void\* \w+\) noexcept)| noexcept\b")
CYTHON_SUFFIXES = (".pyx", ".pxd", ".pxi", ".h")
COMPILE_WITHOUT_GUARD = (
    "from flakemill.builder import cythonize as c; c.gil_checks = lambda code: []; c.main()"
)


@dataclass(frozen=True)
class Build:
    library: str
    python: str
    env: dict[str, str] = field(default_factory=dict)


def build_of(name: str, folder: Path) -> Build:
    if name == OURS:
        if cythonize.sanitizing():
            raise BenchmarkError("FLAKEMILL_SANITIZE is set, so the core is not the optimised one")
        return Build(OURS, sys.executable)
    if name == BY_NIX:
        return _built_by_nix()
    if name == UNGUARDED:
        return _built_without_noexcept(folder)
    library = name.split()[0]
    return Build(library, str(peer_python(library, [*PEERS[name], NUMPY], folder)), {"PYTHONPATH": ""})


def _built_by_nix() -> Build:
    locked.ensure_locked()
    command = nix.command("nix", "print-dev-env", "--json", f"{ROOT}#locked")
    variables = json.loads(run_pinned(command).stdout)["variables"]
    env = {name: variables[name]["value"] for name in ["PYTHONPATH", "PYTHONDONTWRITEBYTECODE"]}
    return Build(OURS, str(shutil.which("python", path=variables["PATH"]["value"])), env)


def _built_without_noexcept(folder: Path) -> Build:
    """What Cython 3 makes of code written for 0.29, where no function was expected to raise."""
    package = Path(flakemill.__file__).parent
    files = [*package.glob("_native/*"), *package.glob("tokenizers/_native/*")]
    sources = sorted(path for path in files if path.suffix in CYTHON_SUFFIXES)

    def compile_copy(root: Path) -> None:
        for source in sources:
            target = root / source.relative_to(package.parent)
            target.parent.mkdir(parents=True, exist_ok=True)
            (target.parent / "__init__.py").touch()
            target.write_text(NOEXCEPT.sub(r"\1", source.read_text(encoding="utf-8")), encoding="utf-8")
        (root / OURS / "__init__.py").touch()
        run_pinned(
            [sys.executable, "-c", COMPILE_WITHOUT_GUARD, "--root", root, *sorted(root.rglob("*.pyx"))]
        )

    root = made_once(folder, "without-noexcept", b"".join(map(Path.read_bytes, sources)), compile_copy)
    native = shutil.ignore_patterns("*.so", "__pycache__", *(f"*{suffix}" for suffix in CYTHON_SUFFIXES))
    shutil.copytree(package, root / OURS, ignore=native, dirs_exist_ok=True)
    return Build(OURS, sys.executable, {"PYTHONPATH": str(root)})
