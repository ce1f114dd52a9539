"""The recipes that chain, shard, mix and train."""

import json
import lzma
from itertools import islice

import pytest

from flakemill import (
    MemoryMappedTextDataset,
    PackedDataset,
    TokenArray,
    Tokenizer,
    load,
    read_records,
    write_records,
)
from support.project import CHECKOUT, manifest_of

LOCKED = ("--toolchain", "locked")


def test_the_classifier_beats_chance_on_snli(checkout, shared_data):
    done = checkout.flakemill(
        "build", "classifier", "snli-eval", *LOCKED, "--src", f"snli={shared_data / 'snli'}", "--json"
    )
    results = {result["name"]: result for result in json.loads(done.stdout)}
    assert done.stderr.count("building datasets.snli\n") <= 1
    for entry in ("quick", "patient"):
        metrics = json.loads(
            (checkout.folder / f"result-trainings.classifier.{entry}/metrics.json").read_text()
        )
        assert metrics["accuracy"] > 0.45  # the commonest label has 34%

    assert results["snli-eval"]["manifest"]["counts"]["rows"] == 20_000 - 158 - 176
    _, tok = load(checkout.build("snli", *LOCKED, "--src", shared_data / "snli") / "corpus.pkl")
    premise, hypothesis, label = load(checkout.folder / "result-snli-eval/validation.pkl")[0]
    first = next(iter(read_records(shared_data / "snli/plain_text/validation-00000-of-00001.parquet")))
    assert {"premise": tok.decode(premise), "hypothesis": tok.decode(hypothesis), "label": label} == first


def test_the_pretraining_corpus_holds_the_clean_documents(checkout):
    done = checkout.flakemill("build", "pretrain", "pretrain-clean", "pretrain-tokenizer", *LOCKED)
    assert "keep: 15 in, 13 out; dropped 2 too short" in done.stderr
    tok = Tokenizer(checkout.folder / "result-pretrain-tokenizer")
    result = checkout.folder / "result-pretrain"
    shards = [TokenArray.open(index) for index in sorted(result.glob("shards/*/tokens.idx"))]
    first_ids = {}
    for record in read_records(CHECKOUT / "datasets/pretrain/data"):
        if len(record["text"]) >= 50:
            first_ids.setdefault(record["text"], record["id"])
    assert [tok.decode(row[:-1]) for shard in shards for row in shard] == list(first_ids)
    assert [id for shard in shards for id in shard.document_ids] == list(first_ids.values())
    assert len(MemoryMappedTextDataset(result, seq_len=16)) == manifest_of(result)["counts"]["tokens"] // 16
    assert manifest_of(result)["upstream"]["pretrain-tokenizer"]["uses"] == ["pretrain-clean"]


def test_the_mix_keeps_its_proportions(checkout, shared_data, tmp_path):
    with lzma.open(shared_data / "text/english.jsonl.xz") as lines:
        texts = [json.loads(line)["text"][:200] for line in islice(lines, 60)]
    (tmp_path / "part.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    result = checkout.build("mixed", *LOCKED, "--src", f"pretrain-clean={tmp_path / 'part.jsonl'}")
    rows = list(read_records(result))
    captions = sum(len(row["text"]) for row in rows if row["origin"] == "captions")
    assert captions / sum(len(row["text"]) for row in rows) == pytest.approx(0.2, abs=0.02)


def build_with_smollm2(checkout, *arguments):
    done = checkout.flakemill("build", *arguments, *LOCKED, ok=None)
    if "cannot reach" in done.stderr:
        pytest.skip("needs SmolLM2's tokenizer from the Hub")
    assert done.returncode == 0, done.stderr
    return checkout.folder / "result"


def learnt(prefix):
    tok, tokens = Tokenizer(prefix.parent), TokenArray.open(prefix)
    return [tok.decode(ids[mask == 1]) for ids, mask in zip(tokens, tokens.masks, strict=True)]


def test_the_chats_that_fit_are_masked_and_packed(checkout, tmp_path):
    records = list(read_records(CHECKOUT / "datasets/chat/data"))
    write_records(tmp_path / "chats.jsonl", [*records, {"messages": records[0]["messages"] * 50}])
    result = build_with_smollm2(checkout, "chat", "--src", tmp_path / "chats.jsonl")
    assert learnt(result / "tokens") == [
        "".join(f"{turn['content']}<|im_end|>" for turn in record["messages"] if turn["role"] == "assistant")
        for record in records
    ]
    rows = PackedDataset(result, 1024)
    assert json.loads((result / "packing.json").read_text()) == {"seq_len": 1024, "rows": 1, **rows.counts}


def test_preference_pairs_stay_in_step_and_score_the_last_answer(checkout):
    result = build_with_smollm2(checkout, "preferences")
    pairs = read_records(CHECKOUT / "datasets/preferences/data")
    pairs = [pair for pair in pairs if pair["chosen"] != pair["rejected"]]
    for side in ("chosen", "rejected"):
        assert learnt(result / side) == [f"{pair[side][0]['content']}<|im_end|>" for pair in pairs]
