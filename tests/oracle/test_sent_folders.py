"""Checking and replacing a copy of a result, on a machine without Nix."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading

import pytest

from flakemill import FlakemillError
from flakemill.host.handover.replacing import replace_folder, require_replaceable, scratch_beside
from support.project import CHECKOUT


@pytest.fixture
def sent(tmp_path):
    return shutil.copytree(CHECKOUT / "tests/fixtures/result-v1", tmp_path / "sent")


def verify(folder, *arguments):
    command = [sys.executable, "-m", "flakemill", "verify", *arguments]
    return subprocess.run(command, cwd=folder, env=os.environ | {"PATH": ""}, capture_output=True, text=True)


def test_a_copy_from_the_first_release_is_checked_without_nix(sent):
    for added_on_the_way in (".gitattributes", ".git/HEAD", ".cache/huggingface/download/x"):
        (sent / added_on_the_way).parent.mkdir(parents=True, exist_ok=True)
        (sent / added_on_the_way).touch()
    done = verify(sent.parent, "sent")
    assert (done.returncode, done.stdout.splitlines()[0]) == (0, "sent matches its manifest."), done.stderr


def test_each_changed_missing_or_extra_file_is_named(sent):
    manifest = json.loads((sent / ".flakemill.json").read_text())
    entry = manifest["files"]["corpus.pkl"]
    manifest["files"] |= {"gone.pkl": entry, "pipe": entry, "../outside.pkl": entry}
    (sent / ".flakemill.json").write_text(json.dumps(manifest))
    shutil.copy(sent / "corpus.pkl", sent.parent / "outside.pkl")
    (sent / "corpus.pkl").write_bytes(bytes(entry["size"]))
    (sent / ".hidden\x1b[2J").touch()
    os.mkfifo(sent / "pipe")
    done = verify(sent, ".")
    assert done.returncode == 1
    assert done.stdout.splitlines()[1:-1] == [
        "  changed: corpus.pkl",
        "  changed: pipe",
        "  missing: ../outside.pkl",
        "  missing: gone.pkl",
        "  extra: .hidden\\x1b[2J",
    ]
    (report,) = json.loads(verify(sent, ".", "--json").stdout)
    assert (report["verdict"], report["changed"]) == ("damaged", ["corpus.pkl", "pipe"])


def test_a_folder_without_a_manifest_is_named(tmp_path):
    done = verify(tmp_path, "./nothing")
    assert (done.returncode, "has no .flakemill.json" in done.stderr) == (1, True)


@pytest.mark.parametrize("name", ["corpus.pkl", "notes.txt", ".git/HEAD", "__pycache__/mine"])
def test_a_copy_that_holds_someones_work_is_not_replaced(sent, name):
    require_replaceable(sent)
    (sent / name).parent.mkdir(exist_ok=True)
    (sent / name).write_text("mine")
    with pytest.raises(FlakemillError, match=f"{name}.*would be lost"):
        require_replaceable(sent)


def write_anew(target):
    with scratch_beside(target) as scratch:
        (scratch / "new").mkdir()
        (scratch / "new/file").write_text("whole")
        replace_folder(scratch / "new", target)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux exchanges two folders")
def test_a_folder_is_never_absent_while_it_is_replaced(tmp_path):
    target = tmp_path / "copy"
    write_anew(target)
    writer = threading.Thread(target=lambda: [write_anew(target) for _ in range(100)])
    writer.start()
    seen = {target.is_dir()}
    while writer.is_alive():
        seen.add(target.is_dir())
    assert seen == {True}
    assert [path.name for path in tmp_path.rglob("*")] == ["copy", "file"]


def test_what_a_killed_run_left_is_cleared_away(tmp_path):
    code = (
        "import os, pathlib; from flakemill.host.handover.replacing import scratch_beside\n"
        "with scratch_beside(pathlib.Path('copy')) as s: (s / 'new').mkdir(); os.kill(os.getpid(), 9)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=tmp_path).returncode == -signal.SIGKILL
    assert len(list(tmp_path.iterdir())) == 1
    write_anew(tmp_path / "copy")
    assert [path.name for path in tmp_path.iterdir()] == ["copy"]


def test_two_writers_do_not_share_a_folder(tmp_path):
    with scratch_beside(tmp_path / "copy") as scratch:
        with pytest.raises(FlakemillError, match="Another flakemill"):
            write_anew(tmp_path / "copy")
        assert scratch.is_dir()
