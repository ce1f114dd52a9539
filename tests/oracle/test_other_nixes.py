"""How the Nixes that we cannot run here spell things."""

from pathlib import Path

import pytest

from flakemill.host import nix
from flakemill.host.nix import programs, sandbox_probe
from flakemill.host.nix.realise import Log, Task

DERIVATION = f"/nix/store/{'a' * 32}-corpus.drv"


@pytest.mark.parametrize(
    ("printed", "version"),
    [
        ("nix (Nix) 2.8.0", (2, 8)),
        ("nix (Nix) 2.35.0pre20260101_abcdef0", (2, 35)),
        ("nix (Determinate Nix 3.6.2) 2.29.0", (2, 29)),
        ("nix (Lix, like Nix) 2.93.3\nSystem type: x86_64-linux", (2, 93)),
    ],
)
def test_the_version_is_nixs_own(monkeypatch, printed, version):
    monkeypatch.setattr(programs, "run", lambda *_: printed)
    assert programs.version.__wrapped__() == version


@pytest.mark.parametrize(
    ("store", "root"),
    [
        *((name, "/") for name in ("auto", "daemon", "local", "local://", "unix:///run/nix.socket")),
        *((name, "/a b") for name in ("/a b", "/a b?x=1", "local:///a%20b?x=1", "local?root=/a%20b")),
    ],
)
def test_a_private_store_is_found_however_it_is_printed(monkeypatch, store, root):
    monkeypatch.setattr(programs, "settings", lambda: {"store": store})
    assert nix.real_path("/nix/store/x") == Path(root, "nix/store/x")


@pytest.mark.parametrize("name", [DERIVATION, Path(DERIVATION).name])
def test_a_failed_derivation_is_known_with_or_without_its_folder(name):
    log = Log({DERIVATION: Task(DERIVATION, [], "datasets.corpus")}, False, set(), started={1: DERIVATION})
    log.message(0, f"error: builder for '{name}' failed with exit code 1;\nlast 1 log lines:\n> x")
    assert log.error().said == "error: builder for 'datasets.corpus' failed with exit code 1"


@pytest.mark.parametrize("program", ["'/usr/bin/env'", "/usr/bin/env"])
def test_the_sandbox_is_seen_to_work_with_or_without_quotes(monkeypatch, program):
    def run(*_):
        raise nix.NixError(f"error: executing {program}: No such file or directory")

    monkeypatch.setattr(programs, "run", run)
    assert sandbox_probe.hides_the_machine()
