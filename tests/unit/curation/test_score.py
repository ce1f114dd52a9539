"""`score` with a function, and its choice of a model. tests/oracle has the real models."""

import numpy as np
import pytest

from flakemill import FlakemillError, score
from flakemill.curation.models.onnx_classifier import providers

RECORDS = [{"body": "a" * size} for size in (1, 5, 3)]


def share_of_longest(texts):
    return np.array([len(text) for text in texts], np.float32) / max(map(len, texts))


def test_a_function_sees_one_text_at_a_time_unless_asked():
    assert [it["score"] for it in score(RECORDS, share_of_longest, "body")] == [1, 1, 1]
    scored = list(score(RECORDS, lambda texts: [len(texts)] * len(texts), "body", "n", batch_size=2))
    assert scored == [record | {"n": n} for record, n in zip(RECORDS, [2, 2, 1], strict=True)]
    assert type(scored[0]["n"]) is float and "n" not in RECORDS[0]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (len, {}, "Record 1: the model must return a list"),
        (lambda texts: [], {}, "Record 1: the model must return a list"),
        (lambda texts: [float("nan") if len(texts[0]) == 5 else 0], {}, "Record 2: its score is nan"),
        (lambda texts: ["good"], {}, "not a finite number"),
        (len, {"label": "good"}, "a function has none"),
        (len, {"into": None}, "into must name"),
        ("owner/model", {}, "does not exist.*copyDatasets"),
        ("model.bin", {"batch_size": 8}, "is for a function"),
        (__file__, {}, "neither a fastText model"),
        (7, {}, "a path or a function"),
    ],
)
def test_bad_input_is_named(model, options, message):
    with pytest.raises(FlakemillError, match=message):
        list(score(RECORDS, model, "body", **options))


def test_a_folder_must_hold_one_model(tmp_path):
    with pytest.raises(FlakemillError, match=r"holds no \.onnx file"):
        score([], tmp_path)
    for name in "a.onnx", "b.onnx":
        (tmp_path / name).touch()
    with pytest.raises(FlakemillError, match=r"several models: a\.onnx, b\.onnx"):
        score([], tmp_path)
    with pytest.raises(FlakemillError, match=r"needs the model's tokenizer\.json"):
        score([], tmp_path / "a.onnx")


def test_the_card_is_used_where_the_step_may_see_it(monkeypatch):
    card, processor = "CUDAExecutionProvider", "CPUExecutionProvider"
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert providers(["TensorrtExecutionProvider", card, processor]) == [card, processor]
    assert providers(["AzureExecutionProvider", processor]) == [processor]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert providers([card, processor]) == [processor]
