"""The checks behind `flakemill doctor`. Each says what it found and, unless all is well, the fix."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Literal

from flakemill._files import cache_folder
from flakemill.builder.gpu import DRIVER, devices
from flakemill.errors import FlakemillError
from flakemill.host import nix
from flakemill.host.builds import gpu
from flakemill.host.nix import installation, sandbox_probe, stores
from flakemill.host.project import flake
from flakemill.host.toolchain import declared, locked

_GB = 10**9
_TOO_LITTLE, _LITTLE = _GB // 10, 5 * _GB
_NIXPKGS_NEEDS = (2, 18)
_HUB_SECONDS = 8
_WELL_KNOWN = "api/models/openai-community/gpt2/revision/main"


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str
    fix: str | None = None


def _nix() -> Finding:
    if not shutil.which("nix"):
        if profile := installation.profile_with_nix():
            fix = f"Log in again, or add {profile} to PATH."
            return Finding("failed", "Nix is installed, but not on PATH.", fix)
        return Finding(
            "failed", "Nix is not installed.", f"Run `flakemill setup`, or see {installation.INSTALLER}."
        )
    version = ".".join(map(str, nix.version()))
    if nix.version() < installation.OLDEST_NIX:
        return Finding(
            "failed", f"Nix {version} is older than 2.8.", f"Upgrade it: {installation.INSTALLER}."
        )
    try:
        stores.ping()
    except nix.NixError as error:
        fix = "Start the Nix daemon, or put `store = FOLDER` in your nix.conf to build in a private store."
        return Finding("failed", f"Nix {version} cannot open its store: {error}", fix)
    if stores.uses_daemon():
        trust = "trusts you" if stores.is_trusted() else "takes settings from /etc/nix/nix.conf alone"
        return Finding("ok", f"Nix {version}, with a daemon that {trust}.")
    if (folder := _store_folder()) != Path("/nix/store"):
        return Finding("ok", f"Nix {version}, with the private store {folder}.")
    return Finding("ok", f"Nix {version}, with no daemon.")


def _store_folder() -> Path:
    return Path(nix.real_path("/nix/store"))


def _flakes() -> Finding:
    if installation.FLAKES in installation.absent_settings():
        detail = "Off. flakemill turns them on for itself, but a plain `nix build` will refuse."
        return Finding("warning", detail, "Run `flakemill setup --configure-nix`.")
    return Finding("ok", "On.")


def _sandbox() -> Finding:
    is_on = nix.settings()["sandbox"] is True
    turn_on = f"Put `sandbox = true` in {installation.system_configuration()}, and restart the Nix daemon."
    if sys.platform != "linux":
        return Finding("ok", "On in nix.conf; not tried.") if is_on else Finding("warning", "Off.", turn_on)
    try:
        if not sandbox_probe.hides_the_machine():
            return Finding("failed", "A test build could see this machine's files.", turn_on)
    except nix.NixError as error:
        return Finding(
            "failed",
            f"Nix could not set it up: {error}",
            "It needs Linux namespaces. Start a container with --privileged. For a user who is not root, "
            "`sysctl user.max_user_namespaces` must be above 0 and, on Ubuntu, "
            "`sysctl kernel.apparmor_restrict_unprivileged_userns` must be 0.",
        )
    if not is_on:
        detail = "It works, and flakemill asks for it, but nix.conf leaves it off for a plain `nix build`."
        return Finding("warning", detail, "Run `flakemill setup --configure-nix`.")
    return Finding("ok", "A test build could not see this machine's files.")


def _toolchain(root: Path | None) -> Finding:
    name = flake.ask(root, "toolchain") if root else "auto"
    if name == "auto":
        name = "nixpkgs" if nix.version() >= _NIXPKGS_NEEDS else "locked"
    if name == "nixpkgs":
        if nix.version() >= _NIXPKGS_NEEDS:
            return Finding("ok", "nixpkgs, which Nix fetches at the first build.")
        return Finding("failed", "nixpkgs needs Nix 2.18.", 'Upgrade Nix, or set toolchain = "locked".')
    if not installation.supports_locked():
        fix = 'Set toolchain = "nixpkgs", with Nix 2.18 or later.'
        return Finding("failed", "The locked toolchain is for x86-64 Linux.", fix)
    wanted = declared.every_toolchain(root) if root else [locked.own_downloads()]
    if nix.missing({built["path"] for downloads in wanted for built in downloads["built"]}):
        detail = "The store lacks some or all of the locked toolchain, so a plain `nix build` will fail."
        return Finding("warning", detail, "Run `flakemill setup`. `flakemill build` also fetches it.")
    return Finding("ok", "The locked toolchain is in the store.")


def free_bytes(folder: Path) -> int:
    """The room on the disk where `folder` is, or would be."""
    nearest = next(each for each in (folder, *folder.parents) if os.access(each, os.F_OK))
    return shutil.disk_usage(nearest).free


def _disk() -> Finding:
    builds, setting = stores.build_folder()
    places = {
        "the store": (_store_folder(), "Delete old `result` links, then run `flakemill gc`."),
        "builds": (builds, f"Set {setting} to a larger disk."),
        "downloads": (cache_folder(), "Set XDG_CACHE_HOME to a larger disk."),
    }
    free = {use: free_bytes(folder.absolute()) for use, (folder, _) in places.items()}
    detail = ", ".join(f"{size / _GB:.1f} GB for {use} ({places[use][0]})" for use, size in free.items())
    fixes = " ".join(places[use][1] for use, size in free.items() if size < _LITTLE)
    if not fixes:
        return Finding("ok", f"Free: {detail}.")
    return Finding("failed" if min(free.values()) < _TOO_LITTLE else "warning", f"Free: {detail}.", fixes)


def _gpu(*, is_worker: bool = False) -> Finding:
    root = gpu.driver_root()
    found = devices(root)
    if not found:
        return Finding("ok", 'None here, so steps with GPU = "any" use the CPU.')
    detail, is_nvidia = f"{', '.join(found)}.", found != ["/dev/kfd"]
    if is_nvidia and f"/{DRIVER}" not in gpu.shown_paths():
        fix = "Install it, or set FLAKEMILL_GPU_ROOT to the folder that holds the driver's dev/ and usr/."
        return Finding("warning", f"{detail} The driver's libcuda.so.1 was not found.", fix)
    if is_nvidia and not (root / "dev/nvidia-uvm").exists():
        fix = "Run `nvidia-modprobe -u -c 0` after each boot."
        return Finding("warning", f"{detail} CUDA also needs /dev/nvidia-uvm, which a step cannot make.", fix)
    if is_worker:  # which sets the hook and the feature itself
        return Finding("ok", detail)
    if not gpu.hook_is_installed() and not stores.is_trusted():
        return Finding("warning", f"{detail} The Nix daemon will hide it from steps.", gpu.INSTALL_HOOK)
    feature = "cuda" if is_nvidia else "rocm"
    if feature not in gpu.offered_features(""):
        detail += f' Steps with GPU = "any" can use it, but those with "{feature}" cannot.'
        return Finding("warning", detail, f"Put `extra-system-features = {feature}` in nix.conf.")
    if not gpu.hook_is_installed():
        detail += f" `flakemill build` shows it to GPU steps. For other builds: {gpu.INSTALL_HOOK}"
        return Finding("ok", detail)
    return Finding("ok", f"{detail} The pre-build hook is installed.")


def _hub() -> Finding:
    from huggingface_hub import constants, get_session

    from flakemill.fetch.hub import hub_endpoint, hub_token
    from flakemill.fetch.transfer import without_secrets

    if constants.HF_HUB_OFFLINE:
        return Finding("skipped", "HF_HUB_OFFLINE is set.")
    endpoint = hub_endpoint()
    shown = without_secrets(endpoint)
    token = hub_token()
    elsewhere = "Check the network and the proxy, name a mirror in HF_ENDPOINT, or build with --src."
    try:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        answer = get_session().get(f"{endpoint}/{_WELL_KNOWN}", headers=headers, timeout=_HUB_SECONDS)
    except Exception as error:  # the Hub's library has changed its HTTP client, and so these errors
        fix = "Name your network's CA bundle in SSL_CERT_FILE." if "CERTIFICATE" in str(error) else elsewhere
        return Finding("warning", without_secrets(f"Cannot reach {shown}: {error}"), fix)
    if answer.status_code == 401 and token:
        return Finding("warning", f"{shown} refuses your token.", "Renew HF_TOKEN, or run `hf auth login`.")
    if answer.status_code != 200 or b'"sha"' not in answer.content:
        detail = f"{shown} did not describe a public repository as the Hub does (HTTP {answer.status_code})."
        return Finding("warning", detail, elsewhere)
    access = "Your token is sent to it." if token else "Gated and private sources need HF_TOKEN."
    return Finding("ok", f"{shown} answers. {access}")


def _guarded(check: Callable[[], Finding]) -> Finding:
    """One check's error must not hide the others."""
    try:
        return check()
    except (FlakemillError, OSError) as error:
        return Finding("failed", str(error), "Mend that, and run `flakemill doctor` again.")


def run_all(folder: Path) -> Iterator[tuple[str, Finding]]:
    with_nix: dict[str, Callable[[], Finding]] = {
        "flakes": _flakes,
        "sandbox": _sandbox,
        "toolchain": partial(_toolchain, flake.find_project(folder)),
        "disk": _disk,
        "gpu": _gpu,
    }
    yield from _starting_with_nix(with_nix)
    yield "hub", _guarded(_hub)


def run_on_a_worker(own: Mapping[str, Callable[[], Finding]]) -> Iterator[tuple[str, Finding]]:
    yield from _starting_with_nix({"sandbox": _sandbox, "gpu": partial(_gpu, is_worker=True)})
    yield from ((name, _guarded(check)) for name, check in own.items())


def _starting_with_nix(with_nix: dict[str, Callable[[], Finding]]) -> Iterator[tuple[str, Finding]]:
    first = _guarded(_nix)
    yield "nix", first
    for name, check in with_nix.items():
        yield name, _guarded(check) if first.status == "ok" else Finding("skipped", "It needs Nix.")
