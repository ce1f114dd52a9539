"""A step whose work was cut short fails, and is not cached."""

import gzip

import pytest

WRITERS = """
import os, sys, flakemill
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
    "job", ["records killed", "records raised", "tokens killed", "tokens exited", "threaded raised"]
)
def test_an_unfinished_writer_fails_the_step(project, job):
    said = build(project, f"python write.py {job} & wait", ok=False)
    assert "error: datasets.d.prepare.commands: `out/b." in said
    assert "was left unfinished" in said


def test_a_script_may_catch_a_writers_error(project, nonce):
    for _ in "built", "cached":
        said = build(project, f"python write.py caught raised # {nonce}", ok=True)
        assert "writing `out/b.jsonl` failed, and the script carried on" in said
    assert "carried on" not in build(project, f"python write.py retried raised # {nonce}", ok=True)


@pytest.mark.parametrize(
    "commands",
    [
        "(echo 1; sleep 60) > out/a 2> /dev/null &",
        "touch out/a; (while sleep 1; do echo 1 >> out/a; done > /dev/null 2>&1 &)",
    ],
)
def test_a_process_that_still_writes_a_kept_file_fails_the_step(project, commands):
    assert "was still writing `out/a`" in build(project, commands, ok=False)


def test_a_short_job_may_finish_and_an_idle_one_is_stopped(project, nonce):
    build(project, "echo late | tee >(sleep 1; gzip > out/a.gz)", ok=True)
    assert gzip.decompress((project.folder / "result/out/a.gz").read_bytes()) == b"late\n"
    said = build(project, f"touch out/a; sleep 60 < out/a > log & # {nonce}", ok=True)
    assert "(sleep) outlived the commands" in said
