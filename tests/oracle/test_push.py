"""Uploads to the stand-in Hub, through the Hub's own client."""

import json
from fnmatch import fnmatch
from functools import partial

import pytest
from huggingface_hub import HfApi, constants

from flakemill import FlakemillError
from flakemill.host.handover import push
from support.hub_uploads import WritableHub
from support.results import make_result


class WatchedHub(WritableHub):
    """Keeps the files after each commit, and passes over those that `ignored` matches."""

    def __init__(self):
        super().__init__()
        self.states, self.ignored = [], ""

    def _take(self, path, token, body):
        reply = super()._take(path, token, body)
        if "/preupload/" in path:
            files = json.loads(reply.body)["files"]
            answers = [file | {"shouldIgnore": fnmatch(file["path"], self.ignored)} for file in files]
            reply.body = json.dumps({"files": answers}).encode()
        elif "/commit/" in path:
            self.states.append(self.files("me/x"))
        return reply


@pytest.fixture
def hub(monkeypatch):
    with WatchedHub() as hub:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        monkeypatch.setattr(push, "HfApi", partial(HfApi, hub.url, hub.token))
        yield hub


def pushed(folder, content, count=5):
    files = {f"data/{number}.parquet": content for number in range(count)}
    make_result(folder, files | {"README.md": f"---\nlicense: mit\n---\n{content}"}, export={"commit": None})
    return push.push(folder, "me/x", public=False)


def test_many_files_go_in_several_commits_that_never_mix_two_exports(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(push, "FILES_IN_A_COMMIT", 3)
    pushed(tmp_path / "old", "old", count=7)
    hub.states.clear()
    src = pushed(tmp_path / "new", "new")
    assert len(hub.states) == 3
    assert not [name for files in hub.states for name in files if files[name].endswith(b"old")]
    assert src["files"].keys() == hub.files("me/x").keys() - {".gitattributes"}
    assert (pushed(tmp_path / "new", "new"), len(hub.states)) == (src, 3)


def test_a_file_that_the_hub_passes_over_fails_the_push(hub, tmp_path):
    hub.ignored = "*3.parquet"
    with pytest.raises(FlakemillError, match=r"left out data/3\.parquet.*\.gitignore"):
        pushed(tmp_path / "out", "rows")
