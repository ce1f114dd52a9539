"""The note of the last build, on plans that are written out here."""

import msgspec
import pytest

from flakemill.host.builds import last_build
from flakemill.host.inspection.root_causes import CauseFinder
from flakemill.host.project.plan import Plan

VERSIONS = {f"package-{number}": "1.0" for number in range(40)}


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def chain(length, commands="old"):
    """Each dataset reads the one before it. The first one's commands decide every store path."""
    lists = {key: [] for key in ("pythonPath", "drop", "copyDatasets", "pythonPackages")}
    step = lists | {"env": {}} | dict.fromkeys(("directoryPath", "gpu", "shards"))
    nodes = {
        f"datasets.d{n}": {
            "work": {"path": f"/nix/store/{commands}-d{n}", "shards": None, "tasks": []},
            "needs": [f"datasets.d{n - 1}"] if n else [],
            "step": step | {"commands": "" if n else commands},
            "option": "",
            "tools": "one",
            "about": {},
            "modules": [],
            "downloads": [],
            **dict.fromkeys(("src", "configuration", "localSource", "scripts", "frozen", "origin")),
        }
        for n in range(length)
    }
    tools = {"one": {"versions": VERSIONS, "toolchainDownloads": None}}
    toolchain = dict.fromkeys(("name", "system", "declared", "core"), "")
    return msgspec.convert(
        {"targets": [], "nodes": nodes, "tools": tools, "toolchain": toolchain, "flake": None}, Plan
    )


def size(root):
    return sum(file.stat().st_size for file in last_build.project_state(root).rglob("*"))


def test_it_grows_with_the_graph_and_not_with_its_history(tmp_path):
    last_build.remember(tmp_path / "short", chain(200), None)
    for commands in ("one", "two", "old"):
        last_build.remember(tmp_path / "long", chain(2000, commands), None)
    assert size(tmp_path / "long") < 11 * size(tmp_path / "short")


def test_a_dataset_is_compared_with_its_own_last_build(tmp_path):
    last_build.remember(tmp_path, chain(2000), 2)
    last_build.remember(tmp_path, chain(5, "new"), None)
    record = last_build.recall(tmp_path, "datasets.d1999")
    assert record["cores"] == 2
    [cause] = CauseFinder(last_build.snapshot(chain(2000, "new")), ".").causes(
        "datasets.d1999", record["nodes"]
    )
    assert (cause["reason"], cause["origins"]) == ("`commands` changed", ["d0"])
    assert cause["downstream"] == [f"d{n}" for n in range(1, 2000)]


def test_a_damaged_note_is_replaced(tmp_path):
    last_build.remember(tmp_path, chain(2), None)
    note = last_build.project_state(tmp_path) / "last-build.json"
    note.write_text(note.read_text()[:-9])
    assert last_build.recall(tmp_path, "datasets.d1") is None
    last_build.remember(tmp_path, chain(2), None)
    assert last_build.recall(tmp_path, "datasets.d1")["nodes"]["datasets.d0"]["versions"] == VERSIONS
