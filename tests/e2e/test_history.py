"""A chain's manifests grow in a line, and what leaves the store tells it all, without what was withheld."""

import json
import shutil

from flakemill.results.result import Result

SCRIPT = """import os, flakemill as fm
trimmed = ({**record} for record in fm.read_records(os.environ["dataset"]))
fm.write_records("rows.jsonl", fm.keep(trimmed, lambda record: record["consent"], "opted out"))
"""
COPY = 'commands = "find -L $dataset -name rows.jsonl -exec cat {} + > rows.jsonl"; drop = [ "rows.jsonl" ];'


def test_a_chain_is_told_whole_without_its_earlier_results(project, nonce):
    people = [{"id": "jane@example.org", "consent": False}, {"id": nonce, "consent": True}]
    project.write("data/test.jsonl", "".join(json.dumps(person) + "\n" for person in people))
    project.write("script/run.py", SCRIPT)
    project.declare(
        f"""
        datasets.s0 = {{ src = ./data; prepare = {{
          shards = "files"; env.SALT = "pepper-{nonce}"; directoryPath = ./script;
          commands = "python run.py; cp /dev/null .gitignore"; drop = [ "rows.jsonl" ".gitignore" ];
        }}; }};
        datasets.s1 = {{ src.from = "s0"; prepare = {{ {COPY} shards = "files"; }}; }};
        datasets.s2 = {{ src.from = "s1"; prepare = {{ {COPY} }}; }};
        datasets.s3 = {{ src.from = "s2"; prepare = {{ {COPY} }}; }};
        """
    )
    result = project.build("s3", "--out", "copy")
    before = project.path_of("datasets.s2")
    sizes = [(folder / ".flakemill.json").stat().st_size for folder in (before, result)]
    assert sizes[0] == sizes[1]
    closure = project.run("nix-store", "--query", "--requisites", result).stdout.split()
    assert sorted(path[44:] for path in closure) == ["s0-summary", "s1-summary", "s2-summary", "s3"]
    assert Result(project.path_of("datasets.s1")).splits == ["test"]

    project.flakemill("build", "s0", "--no-link", "--out", "first")
    project.flakemill("export", "s3", "export")
    for folder in "result", "copy", "export":
        shown = json.loads(project.flakemill("show", f"./{folder}", "--json").stdout)
        assert [step["name"] for step in shown["funnel"]] == ["s0", "s1", "s2", "s3"]
        assert {"opted out": 1} in [entry["dropped"] for entry in shown["funnel"][0]["cleaning"]]
    assert "It sets SALT" in (project.folder / "export/README.md").read_text()
    for folder in "first", "copy", "export":
        files = [path for path in (project.folder / folder).rglob("*") if path.is_file()]
        assert not [path for path in files if b"pepper" in path.read_bytes() or path.suffix == ".ledger"]
        assert not Result(project.folder / folder).manifest.earlier
    project.flakemill("verify", "first")
    assert "How they were made" not in project.flakemill("diff", "./copy", "s3").stdout

    project.flakemill("freeze", "s2")
    assert list(Result(project.build("s3")).manifest.upstream) == ["s0", "s1", "s2"]

    moved = shutil.copytree(result, project.folder / "moved", copy_function=shutil.copyfile)
    moved.chmod(0o755)
    text = (moved / ".flakemill.json").read_text()
    (moved / ".flakemill.json").write_text(text.replace("-summary", "-elsewhere"))
    assert "earlier steps are not on this machine" in project.flakemill("show", "./moved").stderr
