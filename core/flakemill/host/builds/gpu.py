"""Getting GPU steps to a GPU: the pre-build hook on this machine, and system features on builders."""

import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from pathlib import Path

from flakemill._files import atomic_write, cache_folder
from flakemill.builder.gpu import devices
from flakemill.errors import BuildError
from flakemill.host import nix, output
from flakemill.host.nix import stores
from flakemill.host.nix.realise import Task
from flakemill.host.project.plan import Plan

INSTALL_HOOK = (
    "As root, save the output of `flakemill doctor --gpu-hook` as /etc/nix/flakemill-gpu-hook, make it "
    "executable, put `pre-build-hook = /etc/nix/flakemill-gpu-hook` in /etc/nix/nix.conf and restart "
    "any Nix daemon."
)
_HOOK = Path(__file__).with_name("gpu_hook.sh")
_SIGNATURE = b"flakemill's GPU steps"


def driver_root() -> Path:
    """The folder that holds the driver's dev/ and usr/. A driver from a container has its own."""
    return Path(os.environ.get("FLAKEMILL_GPU_ROOT") or "/").absolute()


def _configured_hook() -> tuple[str, bytes]:
    """The hook that nix.conf names, and the start of its text."""
    path: str = nix.settings()["pre-build-hook"]
    try:
        with Path(path).open("rb") as file:
            return path, file.read(4096)
    except OSError:
        return path, b""


def hook_is_installed() -> bool:
    return _SIGNATURE in _configured_hook()[1]


def _hook(previous: str) -> str:
    hook = _HOOK.read_text()
    for name, value in (("previous", previous), ("root", str(driver_root()).rstrip("/"))):
        hook = hook.replace(f"\n{name}=''\n", f"\n{name}={shlex.quote(value)}\n")
    return hook


def hook_text() -> str:
    """The hook for this machine. It also runs the one that nix.conf names now."""
    previous, text = _configured_hook()
    if _SIGNATURE in text:  # ours must not run itself, so it hands on what it was given
        kept = re.search(r"(?m)^previous=(.*)", os.fsdecode(text))
        previous = "".join(shlex.split(kept[1])) if kept else ""
    return _hook(previous)


def shown_paths() -> str:
    """What the hook prints for a GPU step."""
    command = ["/bin/sh", "-c", _hook(""), "hook", "/nix/store/0-gpu+any-doctor.drv"]
    return subprocess.run(command, capture_output=True, text=True, errors="replace").stdout


def hook_flags() -> list[str]:
    """What Nix needs to be told for a GPU step on this machine to see its GPUs."""
    if not devices(driver_root()) or hook_is_installed():
        return []
    if not stores.is_trusted():
        output.warning(
            "this machine's GPU stays hidden from the steps, as the Nix daemon ignores a pre-build hook "
            f"from a user whom it does not trust. {INSTALL_HOOK}"
        )
        return []
    text = os.fsencode(hook_text())
    path = cache_folder() / "hooks" / f"gpu-{hashlib.sha256(text).hexdigest()[:16]}"
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as file:
        os.fchmod(file.fileno(), 0o755)
        file.write(text)
    return ["--option", "pre-build-hook", str(path)]


def builder_features(builders: str) -> set[str]:
    """The features of the machines in a value of Nix's setting `builders`."""
    features: set[str] = set()
    for entry in re.split(r"[;\n]", re.sub(r"#.*", "", builders)):
        if entry.strip().startswith("@"):
            listing = Path(entry.strip()[1:].strip())
            if os.access(listing, os.R_OK):
                features |= builder_features(listing.read_text(errors="replace"))
        else:
            # The sixth field has the features that a machine supports, the seventh those it insists on.
            features.update(name for field in entry.split()[5:7] for name in field.split(","))
    return features - {"-"}


def offered_features(builders: str | None = None) -> set[str]:
    """The features of this machine and of its builders."""
    settings = nix.settings()
    features = set(settings["system-features"])
    if of_store := re.search(r"[?&]system-features=([^&]*)", settings["store"]):
        features = set(re.split(r" |%20", of_store[1]))
    return features | builder_features(settings["builders"] if builders is None else builders)


def _no_builder(option: str, gpu: str) -> BuildError:
    return BuildError(
        f'{option}.GPU: "{gpu}" builds only where Nix has the system feature "{gpu}", and neither this '
        "machine nor a builder has it. Do one of these:\n"
        f"  If this machine has such a GPU, put `extra-system-features = {gpu}` in nix.conf.\n"
        f"  Name a machine that has one: --builders 'ssh://HOST x86_64-linux - 1 1 {gpu}'. "
        "`flakemill doctor` there says what it lacks.\n"
        '  Use GPU = "any", which falls back to the CPU.\n'
        "On NixOS, `programs.nix-required-mounts` with its `nvidia-gpu` preset also adds the feature cuda."
    )


def build_flags(plan: Plan, waiting: Sequence[Task], builders: str | None = None) -> list[str]:
    """Flags for nix-store. Fails, before anything is built, if a step's GPU is nowhere to be had."""
    needed = {task.gpu: task.owner for task in waiting if task.gpu}
    for gpu, owner in needed.items():
        if gpu != "any" and gpu not in offered_features(builders):
            raise _no_builder(plan.nodes[owner].option, gpu)
    return hook_flags() if needed else []
