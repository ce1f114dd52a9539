"""The main job: this repository's recipes, from the command line and from another flake."""

import json
import pickle
import re

import pyarrow.parquet as pq

from flakemill.host import nix
from support.hub import Hub
from support.project import CHECKOUT, manifest_of


def decoded_pairs(result):
    with (result / "corpus.pkl").open("rb") as file:
        train_data, tok = pickle.load(file)
    assert tok.vocab_size == 1024
    return [
        {"premise": tok.decode(premise), "hypothesis": tok.decode(hypothesis), "label": label}
        for premise, hypothesis, label in train_data
    ]


def test_sample_keeps_the_labelled_pairs(checkout):
    done = checkout.flakemill("build", "sample", "--toolchain", "locked")
    result = (checkout.folder / "result").resolve()
    assert done.stdout == f"{result}\n"
    rows = map(json.loads, (CHECKOUT / "datasets/sample/data/train.jsonl").read_text().splitlines())
    assert decoded_pairs(result) == [row for row in rows if row["label"] != -1]
    assert "datasets.sample: 210 rows, " in done.stderr
    assert sorted(path.name for path in result.iterdir()) == [".flakemill.json", "corpus.pkl"]
    assert "/nix/store" not in (result / ".flakemill.json").read_text()
    assert checkout.nix_build("locked.datasets.sample") == result


def test_snli_builds_on_a_local_copy(checkout, shared_data):
    result = checkout.build("snli", "--toolchain", "locked", "--src", shared_data / "snli")
    expected = pq.read_table(shared_data / "snli/plain_text/train-00000-of-00001.parquet").to_pylist()
    assert len(expected) == 21_606
    assert decoded_pairs(result) == expected
    assert result != checkout.path_of("locked.datasets.snli")
    source_hash = checkout.nix("hash", "path", shared_data / "snli").stdout.strip()
    assert manifest_of(result)["source"]["hash"] == source_hash


def test_editing_the_command_line_or_another_recipe_rebuilds_nothing(checkout):
    before = checkout.path_of("locked.datasets.sample")
    for name in (
        "core/flakemill/cli/commands/build.py",
        "datasets/other/clean.py",
        "docs/a.md",
        "tests/unit/test_a.py",
    ):
        checkout.write(name, "# edited\n")
    assert checkout.path_of("locked.datasets.sample") == before
    checkout.write("core/flakemill/errors.py", "# edited\n")
    assert checkout.path_of("locked.datasets.sample") != before


def test_the_readme_flake_builds_from_the_hub_and_gives_the_same_bytes_on_any_cores(project, shared_data):
    readme = (CHECKOUT / "README.md").read_text()
    declared = re.search(r"mkFlake \{\n(.*?)\n  \};\n\}\n```", readme, re.DOTALL)[1]
    source_hash = project.nix("hash", "path", shared_data / "snli").stdout.strip()
    project.declare(
        declared.replace("sha256-…", source_hash), toolchain=None if nix.version() < (2, 18) else "locked"
    )
    project.write("datasets/snli/clean.py", (CHECKOUT / "datasets/snli/clean.py").read_text())
    with Hub() as hub:
        hub.publish("stanfordnlp/snli", shared_data / "snli")
        result = project.nix_build("datasets.snli", env={"HF_ENDPOINT": hub.url})
    assert manifest_of(result)["counts"]["rows"] == 21_606
    for cores in ("1", "2"):
        assert project.nix_build("datasets.snli", "--rebuild", "--cores", cores) == result
