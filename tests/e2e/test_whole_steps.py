"""A step whose work was cut short fails, and is not cached."""

import gzip

import pytest

WRITERS = """
import os, subprocess, sys, flakemill
from concurrent.futures import ThreadPoolExecutor

def rows(trouble):
    yield {"text": "a row"}
    if trouble == "killed":
        os.kill(os.getpid(), 9)
    if trouble == "exited":
        sys.exit(0)
    if trouble:
        raise ValueError("a bad row")

def records(trouble):
    flakemill.write_records("out/b.jsonl", rows(trouble))

def tokens(trouble):
    with flakemill.TokenWriter("out/b", flakemill.BPETokenizer(), append_eos=False) as writer:
        for _ in rows(trouble):
            writer.add_ids([1, 2])

def threaded(trouble):
    ThreadPoolExecutor().submit(records, trouble)

def in_a_child(trouble):
    subprocess.run([sys.executable, "write.py", "records", trouble])

def caught(trouble):
    try:
        records(trouble)
    except ValueError:
        pass

def retried(trouble):
    caught(trouble)
    records("")

flakemill.write_records("out/a.jsonl", rows(""))
globals()[sys.argv[1]](sys.argv[2])
"""


def build(project, commands, ok):
    project.write("scripts/write.py", WRITERS)
    project.declare(
        f"""datasets.d.prepare = {{
          directoryPath = ./scripts; commands = ''mkdir out; {commands}''; drop = [ "out" ];
        }};"""
    )
    return project.flakemill("build", "d", ok=ok).stderr


@pytest.mark.parametrize(
    "commands",
    [
        "python write.py tokens exited",
        "python write.py threaded raised",
        "python write.py records killed || true",
        "python write.py in_a_child raised",
    ],
)
def test_an_unfinished_writer_fails_the_step(project, commands):
    said = build(project, commands, ok=False)
    assert "error: datasets.d.prepare.commands: `out/b." in said
    assert "was left unfinished" in said


def test_a_job_that_failed_under_a_bare_wait_is_named(project):
    said = build(project, "python write.py records killed & true & wait", ok=False)
    assert "`python write.py records killed &` failed with exit status 137. It was killed" in said


def test_a_failure_that_is_handled_leaves_a_whole_result(project):
    commands = """
        python write.py caught raised
        python write.py retried raised
        python write.py tokens raised || echo none > out/note
        echo late | tee >(sleep 1; gzip > out/a.gz)
    """
    build(project, commands, ok=True)
    kept = project.folder / "result/out"
    assert sorted(path.name for path in kept.iterdir()) == ["a.gz", "a.jsonl", "b.jsonl", "note"]
    assert gzip.decompress((kept / "a.gz").read_bytes()) == b"late\n"


def test_a_given_file_that_was_replaced_is_kept(project):
    for name in "train", "test", "fixed", "stale", "copied":
        project.write(f"scripts/{name}.txt", name)
    swap = "mv train.txt t; mv test.txt train.txt; mv t test.txt; cp -p fixed.txt copied.txt; chmod +x *"
    project.declare(
        f'datasets.d.prepare = {{ directoryPath = ./scripts; commands = "{swap}"; drop = [ "*.txt" ]; }};'
    )
    kept = {path.stem: path.read_text() for path in project.build("d").glob("*.txt")}
    assert kept == {"train": "test", "test": "train", "copied": "fixed"}
