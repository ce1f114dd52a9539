"""A packed row teaches a real model exactly what its documents would, one by one."""

import numpy as np
import pytest

from flakemill import DataLoader, PackedDataset, TokenArray
from flakemill.errors import InvalidValueError

torch = pytest.importorskip("torch", reason="needs PyTorch")
transformers = pytest.importorskip("transformers")

RANDOM = np.random.default_rng(0)
DOCUMENTS = [RANDOM.integers(1, 50, length) for length in (19, 13, 11, 8, 5, 2)]
TOKENS = TokenArray.from_lists(DOCUMENTS, masks=[ids % 4 > 0 for ids in DOCUMENTS])


SIZES = {
    "vocab_size": 50,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "initializer_range": 0.5,  # large, so that what a token attends to matters
}
ROWS = PackedDataset(TOKENS, 32)
ATTENTIONS = ["sdpa", "eager", "flash_attention_2"]


@pytest.fixture(autouse=True)
def flash_kernels(monkeypatch):
    """Plain attention in place of the two CUDA kernels. transformers still chooses which to call, and how."""

    def dense(q, k, v, **_):
        heads_first = (each.transpose(1, 2) for each in (q, k, v))
        return torch.nn.functional.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(1, 2)

    def ragged(q, k, v, cu_seqlens_q, **_):
        parts = (each[None].split(cu_seqlens_q.diff().tolist(), 1) for each in (q, k, v))
        return torch.cat([dense(*part)[0] for part in zip(*parts, strict=True)])

    kernels = (dense, ragged, None, None, None), (lambda **_: {}, lambda **_: {})
    name = "transformers.modeling_flash_attention_utils.lazy_import_flash_attention"
    monkeypatch.setattr(name, lambda *_, **__: kernels)


@pytest.fixture
def their_tokenizer():
    from tokenizers import Tokenizer, models

    words = Tokenizer(models.WordLevel({str(number): number for number in range(50)}, "0"))
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="0", eos_token="2")


def tiny_model(attention=None, family="llama", **sizes):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **SIZES | sizes)
    model = transformers.AutoModelForCausalLM.from_config(config)
    if attention:
        model.config._attn_implementation_internal = attention  # the public way looks for CUDA
    return model


def one_step(kind, folder, **more):
    options = {"per_device_train_batch_size": 2, "max_steps": 1, "learning_rate": 0.01, "save_strategy": "no"}
    return kind(str(folder), use_cpu=True, **options, **more)


def loss_one_by_one(model):
    losses = []
    for ids, mask in zip(TOKENS, TOKENS.masks, strict=True):
        ids, mask = torch.tensor(ids.astype(np.int64)), torch.tensor(mask == 1)
        logits = model(ids[None]).logits[0]
        losses.append(torch.nn.functional.cross_entropy(logits[:-1], ids[1:], reduction="none")[mask[1:]])
    return torch.cat(losses).mean().item()


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_the_loss_of_a_batch_from_either_loader(attention):
    model = tiny_model(attention)
    expected = pytest.approx(loss_one_by_one(model), rel=1e-5)
    for (batch,) in DataLoader(ROWS, 2, format="torch"), torch.utils.data.DataLoader(ROWS, 2):
        assert {type(field) for field in batch.values()} == {torch.Tensor}
        assert model(**batch, use_cache=False).loss.item() == expected


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_keep_apart_overrules_a_mask_a_cache_and_missing_boundaries(attention):
    model = tiny_model(attention)
    expected = pytest.approx(loss_one_by_one(model), rel=1e-5)
    batch = transformers.default_data_collator(list(ROWS)) | {"attention_mask": torch.ones(2, 32)}
    assert model(**batch).loss.item() != expected
    ROWS.keep_apart(model)
    assert model.training
    assert model(**batch).loss.item() == expected


def test_keep_apart_leaves_generation_from_padded_prompts_alone():
    model, ids = tiny_model().eval(), torch.tensor([[0, 0, 0, 7], [4, 5, 6, 7]])
    options = {"attention_mask": ids > 0, "max_new_tokens": 4, "pad_token_id": 0}
    before = model.generate(ids, **options)
    ROWS.keep_apart(model)
    assert model.generate(ids, **options).tolist() == before.tolist()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_that_cannot_keep_documents_apart_is_refused(dtype):
    for family in "llama", "gpt2", "mixtral":
        ROWS.keep_apart(tiny_model(family=family).to(dtype))
    mamba = {"num_heads": 2, "head_dim": 16, "n_groups": 1, "state_size": 4, "chunk_size": 8}
    for family, sizes in {"bloom": {}, "mpt": {}, "mamba2": mamba}.items():
        with pytest.raises(InvalidValueError, match="cannot keep packed documents apart"):
            ROWS.keep_apart(tiny_model(family=family, **sizes).to(dtype))


@pytest.mark.parametrize("attention", ATTENTIONS)
@pytest.mark.parametrize("with_tokenizer", [False, True])
def test_the_trainer_takes_the_dataset_as_it_is(tmp_path, attention, with_tokenizer, their_tokenizer):
    model, rows = tiny_model(attention), PackedDataset(TOKENS, 32, cu_seqlens=with_tokenizer)
    expected = loss_one_by_one(model)
    trainer = transformers.Trainer(
        model,
        one_step(transformers.TrainingArguments, tmp_path),
        train_dataset=torch.utils.data.Subset(rows, [1, 0]) if attention == "eager" else rows,
        processing_class=their_tokenizer if with_tokenizer else None,
    )
    assert trainer.train().training_loss == pytest.approx(expected, rel=1e-5)
    assert trainer.evaluate(rows)["eval_loss"] == pytest.approx(loss_one_by_one(model), rel=1e-5)
    assert loss_one_by_one(model) < expected


def test_a_trainer_that_would_drop_the_positions_is_refused(tmp_path):
    arguments = one_step(transformers.TrainingArguments, tmp_path)
    with pytest.raises(InvalidValueError, match="no position_ids"):
        transformers.Trainer(tiny_model(family="bloom"), arguments, train_dataset=ROWS).train()


@pytest.mark.parametrize("attention", ATTENTIONS)
def test_trl_takes_the_rows_and_cannot_pack_them_again(tmp_path, attention, their_tokenizer):
    trl = pytest.importorskip("trl")

    def trainer(model, **options):
        arguments = one_step(trl.SFTConfig, tmp_path, bf16=False, max_length=8, **options)
        return trl.SFTTrainer(
            model, arguments, train_dataset=ROWS.to_datasets(), processing_class=their_tokenizer
        )

    with pytest.raises(ValueError, match="skip_prepare_dataset"):
        trainer(tiny_model(), packing=True)
    model = tiny_model(attention)
    expected = pytest.approx(loss_one_by_one(model), rel=1e-5)
    taking = trainer(model, remove_unused_columns=False, dataset_kwargs={"skip_prepare_dataset": True})
    ROWS.keep_apart(taking.model)
    assert taking.train().training_loss == expected


def test_cu_seqlens_part_a_flat_batch_into_its_documents():
    (batch,) = DataLoader(PackedDataset(TOKENS, 32, cu_seqlens=True), 2, format="torch")
    assert (batch["cu_seqlens"].dtype, batch["max_seqlen"]) == (torch.int32, 19)
    parts = batch["input_ids"].flatten().split(batch["cu_seqlens"].diff().tolist())
    assert [part.tolist() for part in parts] == [*(ids.tolist() for ids in DOCUMENTS), [0] * 6]
