"""Shards of one file each, beside the reader of the whole folder."""

import json
import re

from flakemill import read_records
from support.project import manifest_of


def test_shards_by_file_agree_with_the_reader(project, nonce):
    asides = ["dataset_info.json", "state.json", "_SUCCESS", "_temporary/0/a.jsonl", "LICENSE-MIT", "load.py"]
    asides.append("README.txt.gz")
    for name in asides:
        project.write(f"raw/{name}", "{}")
    for name in "zip=01234/n=1/train.jsonl", "zip=12345/n=2/train.jsonl", "zip=12345/n=2/test.jsonl":
        project.write(f"raw/{name}", json.dumps({"text": name + nonce}))
    read = "f.read_records(os.environ['dataset'], split='train')"
    script = f"import os, flakemill as f; f.write_records('r.jsonl', {read})"
    project.declare(
        f"""datasets.d = {{
          src = ./raw;
          prepare = {{ shards = "files"; commands = ''python -c "{script}" ''; drop = [ "r.jsonl" ]; }};
        }};"""
    )
    result = project.build("d")
    assert len(manifest_of(result)["shards"]) == 4  # a script may want load.py
    records = list(read_records(result, split="all"))
    assert [(record["zip"], record["n"]) for record in records] == [("01234", 1), ("12345", 2)]
    assert records == list(read_records(project.folder / "raw", split="train"))

    project.write(f"raw/_delta_log/{0:020}.json", "{}")
    assert "Delta Lake" in project.flakemill("build", "d", ok=False).stderr


def test_a_source_of_files_that_only_look_compressed_is_an_error(project, nonce):
    project.write("raw/train.csv.zip", nonce)
    script = "import os, flakemill as f; f.write_records('r.jsonl', f.read_records(os.environ['dataset']))"
    project.declare(
        f"""datasets.d = {{
          src = ./raw;
          prepare = {{ shards = "files"; commands = ''python -c "{script}" ''; drop = [ "r.jsonl" ]; }};
        }};"""
    )
    failure = project.flakemill("build", "d", ok=False).stderr
    assert "has no data files" in failure


def test_shards_follow_the_readme_and_show_names_their_encodings(project, nonce):
    project.write(
        "raw/README.md",
        "---\nconfigs:\n- {config_name: default, data_files: {train: a.txt, test: b.txt}}\n"
        "- {config_name: raw, data_files: {train: c.txt}}\n---\n",
    )
    for name in "abc":
        project.write(f"raw/{name}.txt", "")
        (project.folder / f"raw/{name}.txt").write_bytes(f"Le café était très bon.\n{nonce}".encode("cp1252"))
    read = "f.read_records(os.environ['dataset'], split='train', with_ids=True)"
    script = f"import os, flakemill as f; f.write_records('r.jsonl', {read})"
    project.declare(
        f"""datasets.d = {{
          src = ./raw;
          prepare = {{ shards = "files"; commands = ''python -c "{script}" ''; drop = [ "r.jsonl" ]; }};
        }};"""
    )
    records = list(read_records(project.build("d")))
    assert records == list(read_records(project.folder / "raw", split="train", with_ids=True))
    assert records[0] == {"text": "Le café était très bon.", "id": "a.txt:1"}
    assert re.search(r"a\.txt +read as cp1252", project.flakemill("show", "d").stdout)
