"""`flakemill doctor`, on a machine that is well and on machines that are not."""

import json
import socket
import sys

import pytest

from flakemill.host import nix
from flakemill.host.inspection import health_checks
from support import machines
from support.hub import Hub
from support.machines import run, with_settings

NAMES = ["nix", "flakes", "sandbox", "toolchain", "disk", "gpu", "hub"]


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    with Hub() as hub:
        hub.publish("openai-community/gpt2", {"config.json": b"{}"}, kind="model")
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        monkeypatch.setenv("HF_HOME", str(tmp_path / "huggingface"))
        monkeypatch.setenv("FLAKEMILL_GPU_ROOT", str(tmp_path / "driver"))
        for name in ("HF_TOKEN", "HF_HUB_OFFLINE"):
            monkeypatch.delenv(name, raising=False)
        yield hub


def doctor(project, *before, **options):
    found = json.loads(
        project.run(*before, sys.executable, "-m", "flakemill", "doctor", "--json", **options).stdout
    )
    assert list(found) == NAMES
    assert all(bool(each["fix"]) == (each["status"] in ("warning", "failed")) for each in found.values())
    return found


@pytest.mark.current_nix
def test_a_machine_that_is_well(project, hub):
    project.declare("")
    done = project.flakemill("doctor", env={"HF_TOKEN": hub.token})
    lines = [line.split()[:2] for line in done.stdout.splitlines() if not line.startswith(" ")]
    assert [name for _, name in lines] == NAMES
    assert all(status == "ok" for status, name in lines if name != "disk")
    assert hub.requests[0].headers["authorization"] == f"Bearer {hub.token}"
    assert hub.token not in done.stdout + done.stderr


def test_without_nix_it_says_so_and_still_checks_the_hub(project, tmp_path):
    with machines.own_mounts() as inside:
        run(*inside, "mount", "-t", "tmpfs", "none", "/nix/var")  # where the installer has its profile
        found = doctor(project, *inside, "env", f"PATH={tmp_path}", f"HOME={tmp_path}", ok=False)
    assert [each["status"] for each in found.values()] == ["failed", *["skipped"] * 5, "ok"]
    assert "flakemill setup" in found["nix"]["fix"]


@pytest.mark.current_nix
def test_each_fault_gets_its_own_fix(project, tmp_path):
    project.declare("")
    small = tmp_path / "small"
    small.mkdir()
    machines.stand_in_gpu(tmp_path / "driver")
    settings = [
        "experimental-features =",
        "sandbox = false",
        "system-features =",
        f"store = {tmp_path}/store",
        *([f"build-dir = {small}"] if nix.version() >= (2, 30) else []),
    ]
    env = with_settings(*settings) | {"TMPDIR": str(small), "HF_TOKEN": "hf_expired"}
    with machines.own_mounts() as inside:
        run(*inside, "mount", "-t", "tmpfs", "-o", "size=20m,mode=755", "none", small)
        found = doctor(project, *inside, ok=False, env=env)
    fixes = {
        "flakes": "--configure-nix",
        "sandbox": "--configure-nix",
        "toolchain": "flakemill setup",
        "disk": "build-dir" if nix.version() >= (2, 30) else "TMPDIR",
        "gpu": "extra-system-features = cuda",
        "hub": "Renew HF_TOKEN",
    }
    for name, fix in fixes.items():
        assert fix in found[name]["fix"]
    assert found["disk"]["status"] == "failed"
    assert "hf_expired" not in str(found)


@pytest.mark.current_nix
def test_a_sandbox_that_cannot_be_set_up_is_found_by_trying(project, tmp_path):
    found = doctor(project, ok=False, env=with_settings(f"sandbox-paths = {tmp_path}/absent"))
    assert found["sandbox"]["status"] == "failed"
    assert f"{tmp_path}/absent" in found["sandbox"]["detail"]


@pytest.mark.current_nix
def test_a_nix_that_ignores_the_sandbox_is_found_out(monkeypatch):
    """As a daemon does that has it off, and does not trust the user."""
    command = nix.programs.command
    monkeypatch.setattr(
        nix.programs,
        "command",
        lambda *words: command(*("--no-sandbox" if word == "--sandbox" else word for word in words)),
    )
    finding = health_checks._sandbox()
    assert (finding.status, finding.detail) == ("failed", "A test build could see this machine's files.")


@pytest.mark.parametrize(
    ("absent", "fix"), [("usr/lib64/libcuda.so.1", "Install"), ("dev/nvidia-uvm", "nvidia-modprobe")]
)
def test_half_a_driver(tmp_path, absent, fix):
    (machines.stand_in_gpu(tmp_path / "driver") / absent).unlink()
    assert fix in health_checks._gpu().fix


def test_a_hub_that_is_blocked_or_out_of_reach(hub, monkeypatch):
    assert health_checks._hub().status == "ok"
    for status in (200, 403):
        hub.refuse(status, body=b"<html>Log in to this network</html>")
        assert f"HTTP {status}" in health_checks._hub().detail
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HF_ENDPOINT", f"http://me:secret@127.0.0.1:{deaf.getsockname()[1]}")
        finding = health_checks._hub()
    assert "Cannot reach" in finding.detail
    assert "secret" not in finding.detail
    assert "HF_ENDPOINT" in finding.fix
