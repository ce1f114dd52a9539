import json
import pickle
from pathlib import Path

import pytest

import flakemill
from flakemill.results.manifest import NAME, Manifest

STORED = Path(__file__).parents[2] / "fixtures" / "result-v1"


def test_a_result_of_version_1_opens_whole():
    counts = Manifest.read(STORED).counts
    for train_data, tok in (
        flakemill.load(STORED / "corpus.pkl"),
        pickle.loads((STORED / "corpus.pkl").read_bytes()),
    ):
        assert (len(train_data), tok.vocab_size) == (counts["rows"], 1024)
        premise, hypothesis, label = train_data[0]
        assert tok.decode(premise) == "A baker slides a tray of croissants into a brick oven."
        assert (tok.encode("Someone is baking."), label) == (list(hypothesis), 0)


def test_a_store_path_is_not_written(tmp_path):
    Manifest(files={}, commands=f"/nix/store/{'a' * 32}-jq/bin/jq .").write(tmp_path)
    assert Manifest.read(tmp_path).commands == "<store>/jq/bin/jq ."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 1, "fil', "is damaged"),
        ("[]", "is not a flakemill manifest"),
        (json.dumps({"version": 1, "files": {"a": {}}}), "is damaged: .* `size`"),
        (json.dumps({"version": 3}), "Upgrade flakemill"),
    ],
)
def test_a_manifest_that_cannot_be_read_is_named(tmp_path, content, message):
    (tmp_path / NAME).write_text(content)
    with pytest.raises(flakemill.FlakemillError, match=f"{NAME}.*{message}"):
        Manifest.read(tmp_path)
