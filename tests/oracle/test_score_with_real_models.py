"""`score` with a fastText model that is trained here, and with MiniLM from the Hub under a small head."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from flakemill import FlakemillError, score
from support.prose import page

TEXTS = ["The wheel turns the stones.", "buy cheap pills now", "", "Line one.\nline two 水车", page(0) * 9]


def scores(texts, model, **options):
    return [record["score"] for record in score([{"text": text} for text in texts], model, **options)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The folder with `good.bin`, and the model."""
    fasttext, folder = pytest.importorskip("fasttext"), tmp_path_factory.mktemp("fasttext")
    lines = [f"__label__good {TEXTS[0]} w{n}\n__label__spam {TEXTS[1]} v{n}\n" for n in range(300)]
    (folder / "train.txt").write_text("".join(lines))
    # With fewer threads, fastText leaves a part of its matrix uninitialized.
    model = fasttext.train_supervised(str(folder / "train.txt"), dim=8, thread=11, verbose=0)
    model.save_model(str(folder / "good.bin"))
    return folder, model


def test_fasttext_gives_the_probability_of_the_label(trained):
    folder, model = trained
    predictions = [dict(zip(*model.predict(text.replace("\n", " "), k=2), strict=True)) for text in TEXTS]
    found = scores(TEXTS, folder, label="good")
    assert found == [min(it["__label__good"], 1) for it in predictions]
    assert found[0] > 0.9 > 0.1 > found[1]
    assert scores(TEXTS[::-1], folder / "good.bin", label="__label__good") == found[::-1]
    assert scores([f"</s> {TEXTS[1]}"], folder, label="good") == found[1:2]


@pytest.mark.parametrize("label", [None, "bad"])
def test_fasttext_needs_one_of_its_labels(trained, label):
    with pytest.raises(FlakemillError, match=r"label=.*'good'"):
        score([], trained[0], label=label)


@pytest.mark.parametrize("quantized", [None, {}, {"qnorm": True, "cutoff": 300}])
def test_a_cut_fasttext_file_is_refused(trained, tmp_path, quantized):
    model, file = pytest.importorskip("fasttext").load_model(str(trained[0] / "good.bin")), tmp_path / "m.ftz"
    if quantized is not None:
        model.quantize(**quantized)
    model.save_model(str(file))
    assert scores(TEXTS[:1], file, label="good")[0] > 0.9
    whole = file.read_bytes()
    for size in 10, 200, len(whole) // 2, len(whole) - 1:
        file.write_bytes(whole[:size])
        with pytest.raises(FlakemillError, match="cut or damaged"):
            score([], file, label="good")


@pytest.fixture(scope="module")
def encoder():
    """The quantized model, whose outputs change with the other texts of a batch."""
    from huggingface_hub import snapshot_download

    pytest.importorskip("onnxruntime")
    try:
        files = ["onnx/model_quantized.onnx", "*.json"]
        return Path(snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files))
    except OSError as error:
        pytest.skip(f"needs the Hub: {error}")


def classifier(encoder, folder, weights, **config):
    """As an exporter lays it out. Its logits are the first token's vector times `weights`."""
    onnx = pytest.importorskip("onnx")
    model = onnx.load(encoder / "onnx/model_quantized.onnx")
    graph, constants = model.graph, {"first": np.array(0), "head": weights}
    graph.initializer.extend(onnx.numpy_helper.from_array(value, name) for name, value in constants.items())
    graph.node.append(onnx.helper.make_node("Gather", [graph.output.pop().name, "first"], ["pooled"], axis=1))
    graph.node.append(onnx.helper.make_node("MatMul", ["pooled", "head"], ["logits"]))
    graph.output.append(onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, None))
    (folder / "onnx").mkdir()
    onnx.save(model, folder / "onnx/model.onnx")
    for name in "tokenizer.json", "tokenizer_config.json":
        shutil.copy(encoder / name, folder)
    (folder / "config.json").write_text(
        json.dumps(json.loads((encoder / "config.json").read_text()) | config)
    )
    return folder


@pytest.fixture(scope="module")
def vectors(encoder):
    """Each text's first vector, by transformers' tokenizer."""
    import onnxruntime
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(encoder)
    session = onnxruntime.InferenceSession(encoder / "onnx/model_quantized.onnx")
    feeds = [dict(tokenizer(text, truncation=True, return_tensors="np")) for text in TEXTS]
    assert feeds[-1]["input_ids"].shape == (1, 512)
    return np.array([session.run(None, feed)[0][0, 0] for feed in feeds])


WEIGHTS = np.random.default_rng(0).normal(0, 0.1, (384, 3)).astype(np.float32)


def test_an_onnx_classifier_scores_each_text_alone(encoder, vectors, tmp_path, monkeypatch):
    folder = classifier(encoder, tmp_path, WEIGHTS, id2label={"0": "low", "1": "fair", "2": "high"})
    odds = np.exp(vectors @ WEIGHTS)
    monkeypatch.setenv("NIX_BUILD_CORES", "3")
    found = scores(TEXTS, folder, label="fair")
    assert found == pytest.approx(odds[:, 1] / odds.sum(axis=1), abs=1e-5)
    monkeypatch.setenv("NIX_BUILD_CORES", "1")
    assert scores(TEXTS[1::-1], folder, label=1) == found[1::-1]
    with pytest.raises(FlakemillError, match=r"several labels.*'low', 'fair', 'high'"):
        score([], folder)


def test_an_onnx_regression_model_gives_its_number(encoder, vectors, tmp_path):
    found = scores(TEXTS[:2], classifier(encoder, tmp_path, WEIGHTS[:, :1].copy()))
    assert found == pytest.approx(vectors[:2] @ WEIGHTS[:, 0], abs=1e-5)


def test_labels_that_do_not_exclude_each_other(encoder, vectors, tmp_path):
    folder = classifier(encoder, tmp_path, WEIGHTS, problem_type="multi_label_classification")
    expected = 1 / (1 + np.exp(-vectors[:2] @ WEIGHTS[:, 2]))
    assert scores(TEXTS[:2], folder, label=2) == pytest.approx(expected, abs=1e-5)


def test_an_encoder_without_a_head_is_refused(encoder):
    with pytest.raises(FlakemillError, match="not a classifier"):
        score([], encoder / "onnx/model_quantized.onnx")
