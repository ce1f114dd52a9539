"""`flakemill export` on a real build, and `--push` to the stand-in Hub."""

import json

import pytest

from support.hub_uploads import WritableHub
from support.project import manifest_of

SCRIPT = """import os, sys, flakemill as f
rows = f.read_records(os.environ["dataset"])
f.write_records(sys.argv[1], f.keep(rows, lambda row: row["text"] != sys.argv[2], "was " + sys.argv[2]))
"""
FLAKE = """
datasets.clean = {{
  src = ./data; license = "cc-by-4.0";
  prepare = {{
    directoryPath = ./script; commands = "python keep.py a.jsonl secret"; drop = [ "." ]; shards = "files";
  }};
}};
datasets.final = {{
  src.from = "clean"; {about}
  prepare = {{ directoryPath = ./script; commands = "python keep.py {split}.jsonl b"; drop = [ "." ]; }};
}};
{more}
"""


def declare(project, split="train", about="", more=""):
    project.declare(FLAKE.format(split=split, about=about, more=more))


@pytest.fixture
def chain(project):
    project.write("data/1.jsonl", '{"text": "a"}\n{"text": "secret"}\n')
    project.write("data/2.jsonl", '{"text": "b"}\n{"text": "c"}\n')
    project.write("script/keep.py", SCRIPT)
    declare(project)
    return project


def test_the_card_tells_the_story_and_changes_no_store_path(chain):
    path = chain.path_of("datasets.final")
    declare(chain, about='license = "MIT"; description = "Two letters.";')
    assert chain.path_of("datasets.final") == path
    commit = chain.commit()
    assert "train (2 rows)" in chain.flakemill("export", "final", "out").stderr
    out = chain.folder / "out"
    card = (out / "README.md").read_text()
    told = [
        "license: mit\n",
        "Two letters.",
        "Licence: cc-by-4.0",
        "| 4 | 3 | 1 was secret |",
        "| 3 | 2 | 1 was b |",
    ]
    told += [f"git checkout {commit}\n", "python keep.py a.jsonl secret\n"]
    told += manifest_of(chain.path_of("datasets.clean"))["source"]["files"].values()
    assert [words for words in told if words not in card] == []
    files = {file.relative_to(out).as_posix(): file.read_bytes() for file in out.rglob("*") if file.is_file()}
    assert sorted(files) == [".flakemill.json", "README.md", "data/train-00000-of-00001.parquet"]

    chain.flakemill("export", "final", "out")
    assert files == {name: (out / name).read_bytes() for name in files}
    chain.flakemill("verify", "out")
    chain.flakemill("show", "./out")
    chain.flakemill("build", "final", "--out", "copy")
    chain.flakemill("verify", "copy")
    (out / "README.md").write_text("edited")
    assert "changed: README.md" in chain.flakemill("verify", "out", ok=False).stdout
    assert "would be lost" in chain.flakemill("export", "final", "out", ok=False).stderr


def test_a_push_is_private_removes_only_our_stale_files_and_can_be_pinned(chain, tmp_path):
    push = ["export", "final", "out", "--push", "me/letters"]
    with WritableHub() as hub:
        chain.env = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_HUB_DISABLE_XET": "1"}
        assert "hf auth login" in chain.flakemill(*push, ok=False, env={"HF_TOKEN": ""}).stderr
        chain.env["HF_TOKEN"] = hub.token
        chain.flakemill(*push)
        assert hub.access("me/letters") == "private"

        files = hub.files("me/letters")
        earlier = json.loads(files[".flakemill.json"])
        earlier["files"]["taken-over.txt"] = earlier["files"]["README.md"]
        theirs = {"data/theirs.parquet": b"1", "taken-over.txt": b"2"}
        hub.publish(
            "me/letters", files | theirs | {".flakemill.json": json.dumps(earlier).encode()}, access="private"
        )
        declare(chain, split="test")
        block = chain.flakemill(*push).stdout
        ours = [".flakemill.json", "README.md", "data/test-00000-of-00001.parquet"]
        assert sorted(hub.files("me/letters")) == sorted([*ours, *theirs, ".gitattributes"])

        declare(chain, more=f"datasets.back = {{ {block} }};")
        chain.flakemill("verify", chain.build("back"))

        hub.publish("me/open", {"a": b""})
        assert "is public" in chain.flakemill(*push[:-1], "me/open", ok=False).stderr
        assert list(hub.files("me/open")) == ["a"]
        chain.flakemill(*push[:-1], "me/new", "--public")
        assert hub.access("me/new") == "public"
