"""`flakemill gc`, and what survives Nix's own collection. Each test has a store of its own."""

import json
import os
import shutil

import pytest

from support import machines
from support.machines import holds, new_store, run, with_settings
from support.packages import make_wheel, only_index
from support.project import Project

CHAIN = """
datasets.first = {
  src = ./data;
  prepare = { shards = "files"; commands = "cat $dataset/* > a.txt"; drop = [ "a.txt" ]; };
};
datasets.second = {
  src.from = "first";
  prepare = { commands = "echo WORD | cat - $dataset/shards/*/a.txt > b.txt"; drop = [ "b.txt" ]; };
};
"""


@pytest.fixture
def store(tmp_path, library):
    return new_store(tmp_path / "store", machines.toolchain_paths(library))


def start(project, store):
    project.env = {"XDG_CACHE_HOME": str(store.parent / "cache")}
    project.env |= with_settings(f"store = {store}", "build-users-group =")
    project.declare("")
    project.nix("flake", "lock")
    project.write("data/one.txt", "one" * 100_000)
    # Nix takes any process that names a store path for its user, so no other test may make the same paths.
    project.write("data/two.txt", str(store))
    return project


def build(project, word):
    project.declare(CHAIN.replace("WORD", word))
    return project.build("second")


def collect(project, *options):
    return json.loads(project.flakemill("gc", "--json", *options).stdout)


def contents(store):
    return {path.name for path in store.glob("nix/store/*-*") if not path.name.endswith(".lock")}


@pytest.mark.current_nix
def test_earlier_results_go_and_all_else_stays(project, store, tmp_path):
    old = build(start(project, store), "old")
    old_first = project.path_of("datasets.first")
    project.write("data/one.txt", "changed")
    new = build(project, "new")
    stranger = run("nix-store", "--store", store, "--add", project.folder / "flake.nix").strip()

    listed = project.flakemill("gc", "--dry-run").stdout
    assert "first" in listed and "would free" in listed
    before = contents(store)
    foreseen = collect(project, "--dry-run")
    assert contents(store) == before
    assert foreseen["first"]["freed"] > 600_000  # the file's copy, and its shard
    assert collect(project) == foreseen
    announced = {path.rpartition("/")[2] for share in foreseen.values() for path in share["paths"]}
    assert before - contents(store) == announced
    assert [holds(store, path) for path in (old, old_first, new, stranger)] == [False, False, True, True]
    assert not [file for file in store.glob("nix/store/*-source/data/one.txt") if file.stat().st_size > 100]
    assert sum(share["freed"] for share in collect(project).values()) == 0

    project.declare(CHAIN.replace("WORD", "newest"))
    assert project.flakemill("build", "second").stderr.count("building") == 1


@pytest.mark.current_nix
def test_what_a_link_another_project_or_another_path_uses_stays(project, store, tmp_path, library):
    start(project, store)
    shared, linked, referred, unused = (build(project, word) for word in ("a", "b", "c", "d"))
    other = start(Project(tmp_path / "other", library), store)
    assert build(other, "a") == shared
    project.run("nix-store", "--realise", linked, "--add-root", tmp_path / "link", "--indirect")
    note = f'builtins.toFile "note" (builtins.storePath {referred})'
    project.run("nix-instantiate", "--eval", "--read-write-mode", "--expr", note)

    project.declare("")
    assert collect(project)["second"]["used_elsewhere"] > 900_000
    assert [holds(store, path) for path in (shared, linked, referred, unused)] == [True, True, True, False]
    assert "building" not in other.flakemill("build", "second").stderr

    shutil.rmtree(other.folder)
    collect(project)
    assert not holds(store, shared)


@pytest.mark.current_nix
def test_a_path_that_is_taken_into_use_meanwhile_stays(project, store, tmp_path):
    taken, unused = build(start(project, store), "a"), build(project, "b")
    build(project, "c")
    real, wrapper = shutil.which("nix-store"), tmp_path / "bin" / "nix-store"
    wrapper.parent.mkdir()
    take = f"{real} --realise {taken} --add-root {tmp_path}/link --indirect"
    wrapper.write_text(f'#!/bin/sh\ncase "$*" in *--delete*) {take} ;; esac\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    project.env["PATH"] = f"{wrapper.parent}:{os.environ['PATH']}"

    share = collect(project)["second"]
    assert (holds(store, taken), holds(store, unused)) == (True, False)
    assert str(taken) not in share["paths"] and str(unused) in share["paths"]
    assert share["used_elsewhere"] > 300_000


def test_old_packages_and_finished_downloads_go(project, store, tmp_path):
    start(project, store).env |= only_index(tmp_path / "index")
    for version in ("1.0", "2.0"):
        make_wheel(tmp_path / "index", "fm-tool", version)
        step = f'pythonPackages = [ "fm-tool=={version}" ]; commands = "fm-tool > o"; drop = [ "o" ];'
        project.declare(f"datasets.d.prepare = {{ {step} }};")
        project.flakemill("lock")
        project.build("d")

    def count(pattern):
        return len(list(tmp_path.glob(pattern)))

    kinds = [
        "store/nix/store/*-flakemill-python-packages",
        "store/nix/store/*-fm_tool*.whl",
        "cache/flakemill/downloads/*/fm_tool*",
    ]
    assert list(map(count, kinds)) == [2, 2, 2]
    collect(project)
    assert list(map(count, kinds)) == [1, 0, 0]
    project.declare(f"datasets.e.prepare = {{ {step} }};")
    assert "Downloading" not in project.flakemill("build", "e").stderr


def test_a_flake_that_does_not_evaluate_loses_nothing(project, store):
    result = build(start(project, store), "a")
    project.declare('datasets.second.src.from = "absent";')
    assert "absent" in project.flakemill("gc", ok=False).stderr
    assert holds(store, result)


@pytest.mark.current_nix
def test_nixs_own_collection_keeps_the_last_build_and_no_earlier_one(project, store):
    old = build(start(project, store), "old")
    new = build(project, "new")
    project.declare(CHAIN.replace("echo WORD", "exit 1; :"))
    project.flakemill("build", "second", ok=False)
    run("nix-store", "--store", store, "--gc")
    assert (holds(store, old), holds(store, new)) == (False, True)
    project.declare(CHAIN.replace("WORD", "newest"))
    assert project.flakemill("build", "second").stderr.count("building") == 1
