"""A packed row teaches a real model exactly what its documents would, one by one."""

import numpy as np
import pytest

from flakemill import DataLoader, PackedDataset, TokenArray

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers")

RANDOM = np.random.default_rng(0)
DOCUMENTS = [RANDOM.integers(1, 50, length) for length in (19, 13, 11, 8, 5, 2)]
TOKENS = TokenArray.from_lists(DOCUMENTS, masks=[ids % 4 > 0 for ids in DOCUMENTS])


def tiny_model(attention="sdpa"):
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=50,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        initializer_range=0.5,  # large, so that what a token attends to matters
        attn_implementation=attention,
    )
    return transformers.LlamaForCausalLM(config)


def loss_one_by_one(model):
    losses = []
    for ids, mask in zip(TOKENS, TOKENS.masks, strict=True):
        ids, mask = torch.tensor(ids.astype(np.int64)), torch.tensor(mask == 1)
        logits = model(ids[None]).logits[0]
        losses.append(torch.nn.functional.cross_entropy(logits[:-1], ids[1:], reduction="none")[mask[1:]])
    return torch.cat(losses).mean().item()


@pytest.mark.parametrize("attention", ["sdpa", "eager"])
def test_the_loss_of_a_batch_from_our_loader(attention):
    model = tiny_model(attention)
    (batch,) = DataLoader(PackedDataset(TOKENS, 32), 2, format="torch")
    assert {type(field) for field in batch.values()} == {torch.Tensor}
    expected = pytest.approx(loss_one_by_one(model), rel=1e-5)
    assert model(**batch, use_cache=False).loss.item() == expected
    # The guide warns of these two, with which transformers lets documents see each other.
    assert model(**batch, use_cache=True).loss.item() != expected
    assert model(**batch, use_cache=False, attention_mask=torch.ones(2, 32)).loss.item() != expected


@pytest.mark.parametrize("cu_seqlens", [False, True])
def test_the_trainer_takes_the_dataset_as_it_is(tmp_path, cu_seqlens):
    model, rows = tiny_model(), PackedDataset(TOKENS, 32, cu_seqlens=cu_seqlens)
    expected = loss_one_by_one(model)
    arguments = transformers.TrainingArguments(
        tmp_path,
        per_device_train_batch_size=2,
        max_steps=1,
        learning_rate=0.01,
        save_strategy="no",
        use_cpu=True,
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows)
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-5)
    assert trainer.evaluate(rows)["eval_loss"] == pytest.approx(loss_one_by_one(model), rel=1e-5)
    assert loss_one_by_one(model) < expected


def test_cu_seqlens_part_a_flat_batch_into_its_documents():
    (batch,) = DataLoader(PackedDataset(TOKENS, 32, cu_seqlens=True), 2, format="torch")
    assert (batch["cu_seqlens"].dtype, batch["max_seqlen"]) == (torch.int32, 19)
    parts = batch["input_ids"].flatten().split(batch["cu_seqlens"].diff().tolist())
    assert [part.tolist() for part in parts] == [*(ids.tolist() for ids in DOCUMENTS), [0] * 6]
