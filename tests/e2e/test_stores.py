"""Binary caches, private stores, and builds that end badly."""

import json
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from flakemill.host import nix
from support import machines
from support.hub import Hub
from support.machines import files_of, holds, new_store, run, with_settings

FLAKEMILL = (sys.executable, "-m", "flakemill")


@pytest.fixture
def hub():
    with Hub() as hub:
        yield hub


@pytest.mark.current_nix
def test_a_second_store_takes_a_dataset_from_a_signed_cache_only(project, library, hub, nonce, tmp_path):
    text = f"{nonce}\n".encode()
    url = hub.serve("text.txt", text)
    digest = run("nix", "hash", "file", project.write("text.txt", text, track=False)).strip()
    project.declare(f"""datasets.shared = {{
      src = {{ url = "{url}"; hash = "{digest}"; }};
      prepare = {{ commands = "echo the script runs; cat $dataset/* > copy.txt"; drop = [ "copy.txt" ]; }};
    }};""")
    project.build("shared", "--no-link", "--out", result := tmp_path / "own-copy")
    for name in ("team", "forger"):  # two keys under one name
        run("nix-store", "--generate-binary-cache-key", "team-1", tmp_path / name, tmp_path / f"{name}.pub")
        cache = f"file://{tmp_path}/{name}-cache?secret-key={tmp_path / name}"
        project.nix("copy", "--to", cache, ".#datasets.shared")
    hub.requests.clear()

    def using(store, cache):
        return {"XDG_CACHE_HOME": str(tmp_path / "cache")} | with_settings(
            f"store = {store}",
            "build-users-group =",
            f"substituters = file://{tmp_path}/{cache}",
            f"trusted-public-keys = {(tmp_path / 'team.pub').read_text()}",
        )

    empty = new_store(tmp_path / "empty")
    done = project.flakemill("build", "shared", "--out", "copy", env=using(empty, "team-cache"))
    assert files_of(project.folder / "copy") == files_of(result)
    assert "the script runs" not in done.stderr
    assert not hub.requests
    assert not list(empty.glob("nix/store/*-flakemill-programs"))

    wary = new_store(tmp_path / "wary", machines.toolchain_paths(library))
    done = project.flakemill("build", "shared", env=using(wary, "forger-cache"))
    assert "not signed by any of the keys" in done.stderr
    assert "the script runs" in done.stderr
    assert re.findall(r"building (\S+)", done.stderr.replace("building source", "")) == ["datasets.shared"]


@pytest.mark.current_nix
def test_a_user_without_root_or_daemon_builds_in_a_private_store(project, library, nonce, tmp_path):
    project.write("data/a.txt", nonce)
    project.write("data/b.txt", "b")
    project.declare("""datasets.mine = {
      src = ./data;
      prepare = { shards = "files"; commands = "cat $dataset/* > copy.txt"; drop = [ "copy.txt" ]; };
    };""")
    store = new_store(tmp_path / "home/.local/share/nix/root", machines.toolchain_paths(library))
    with machines.unprivileged_user(tmp_path, library) as user:
        done = project.run(*user, *FLAKEMILL, "build", "mine")
        assert "--out" in done.stderr
        assert not (project.folder / "result").is_symlink()
        result = Path(done.stdout.strip())
        assert not result.exists()
        assert (store / result.relative_to("/")).stat().st_uid == machines.NOBODY

        assert nonce in project.run(*user, *FLAKEMILL, "try", "mine").stdout

        project.run(*user, *FLAKEMILL, "build", "mine", "--out", "copy")
        found = json.loads(project.run(*user, "HF_HUB_OFFLINE=1", *FLAKEMILL, "doctor", "--json").stdout)
    copy = project.folder / "copy"
    assert sorted(path.read_text() for path in copy.rglob("copy.txt")) == sorted([nonce, "b"])
    assert not any(path.is_symlink() for path in copy.rglob("*"))
    assert json.loads((copy / ".flakemill.json").read_text())["sandboxed"]
    assert str(store) in found["nix"]["detail"]
    assert "works" in found["sandbox"]["detail"] or found["sandbox"]["status"] == "ok"


@pytest.mark.parametrize("full", ["builds", "store"])
@pytest.mark.current_nix
def test_a_build_out_of_space_leaves_no_result_and_succeeds_with_room(
    project, library, nonce, tmp_path, full
):
    project.declare(f"""datasets.big.prepare = {{
      commands = "head -c 30000000 /dev/zero > big.bin # {nonce}"; drop = [ "big.bin" ];
    }};""")
    paths = machines.toolchain_paths(library)
    store, builds = tmp_path / "store", tmp_path / "builds"
    small = builds if full == "builds" else store / "nix/store"
    builds.mkdir()
    (store / "nix/store").mkdir(parents=True)
    env = {"TMPDIR": str(builds), "XDG_CACHE_HOME": str(tmp_path / "cache")} | with_settings(
        f"store = {store}", "build-users-group =", f"build-dir = {builds}" * (nix.version() >= (2, 30))
    )
    with machines.own_mounts() as inside:
        run(*inside, "mount", "-t", "tmpfs", "-o", "size=20m,mode=755", "none", small)
        for path in paths:
            run(*inside, "mount", "--mkdir", "--bind", "-o", "ro", path, f"{store}{path}")
        run(*inside, "nix-store", "--store", store, "--load-db", input=run("nix-store", "--dump-db", *paths))

        failed = project.run(*inside, *FLAKEMILL, "build", "big", "--out", "copy", ok=False, env=env)
        assert "space" in failed.stderr.rpartition("error:")[2]
        assert "Traceback" not in failed.stderr
        assert not failed.stdout
        assert not (project.folder / "copy").exists()
        left = run(*inside, "find", builds, store / "nix/store", "-maxdepth", "1").split()
        assert not [path for path in left if "-big" in path and not path.endswith((".drv", ".lock"))]

        run(*inside, "mount", "-o", "remount,size=200m", small)
        project.run(*inside, *FLAKEMILL, "build", "big", "--out", "copy", env=env)
    assert (project.folder / "copy/big.bin").read_bytes() == bytes(30_000_000)


def processes_naming(text):
    found = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [path.parent.name] if text.encode() in path.read_bytes() else []
        except OSError:
            continue
    return found


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT], ids=lambda each: each.name)
def test_a_killed_build_leaves_no_result_and_succeeds_next_time(project, nonce, how):
    # The number of cores is no part of the derivation, so it can make the first try hang.
    project.declare(f"""datasets.slow.prepare = {{
      commands = ''
        echo first > out.txt
        python -c 'import time; print("half", "way"); time.sleep(90 * ('$NIX_BUILD_CORES' - 1))' {nonce}
        echo second >> out.txt
      '';
      drop = [ "out.txt" ];
    }};""")
    # Under a shell's `&`, children would inherit that SIGINT is ignored.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    build = project.start(*FLAKEMILL, "build", "slow", "--cores", "2")
    signal.signal(signal.SIGINT, handler)
    with build:
        assert any("half way" in line for line in build.stderr)
        assert processes_naming(nonce)
        os.kill(build.pid, how)
        machines.wait_for(lambda: not processes_naming(nonce), seconds=20)
        assert "Traceback" not in build.stderr.read()
    assert build.returncode != 0
    assert not (project.folder / "result").is_symlink()
    assert not holds("auto", project.path_of("datasets.slow"))
    assert (project.build("slow", "--cores", "1") / "out.txt").read_text() == "first\nsecond\n"
