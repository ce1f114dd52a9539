"""Each field is padded with what it means nothing with."""

from collections import namedtuple

import numpy as np
import pytest

from flakemill import DataLoader, TensorDataset, TokenArray
from flakemill.errors import InvalidValueError
from support.loading import plain

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def padding(items, **options):
    """The last value of each field's second row."""
    (batch,) = plain(DataLoader(items, 2, **options))
    return {
        key: rows[1][-1] for key, rows in (batch.items() if isinstance(batch, dict) else enumerate(batch))
    }


def rows(**fields):
    return [{name: [value] * length for name, value in fields.items()} for length in (3, 1)]


def test_masks_and_labels_are_known_by_name():
    items = rows(
        input_ids=5,
        masked_ids=5,
        attention_mask=1,
        assistant_masks=1,
        loss_mask=0.5,
        keep=True,
        token_type_ids=1,
        labels=5,
        chosen_labels=5,
        labels_chosen=5,
        attention_mask_chosen=1,
        chosen_position_ids=1,
    )
    assert list(padding(items, pad_id=9).values()) == [9, 9, 0, 0, 0, 0, 0, -100, -100, -100, 0, 0]
    (cut,) = DataLoader(items, 2, pad_id=9, max_length=2)
    assert {field.shape for field in cut.values()} == {(2, 2)}
    row = namedtuple("Row", "ids mask")
    assert padding([row([5, 5], [1, 1]), row([5], [1])], pad_id=9) == {0: 9, 1: 0}


def test_pad_id_by_field():
    items = rows(ids=5, tags=3, labels=5, mask=1)
    given = {"ids": 9, "tags": 0, "labels": -1}
    assert padding(items, pad_id=given) == given | {"mask": 0}
    with pytest.raises(InvalidValueError, match="field tags has rows of different lengths"):
        padding(items, pad_id={"ids": 9})
    with pytest.raises(InvalidValueError, match=r"names the field 'idz'.*'ids'"):
        padding(items, pad_id={"idz": 9})
    column = TokenArray.from_lists([[5, 5], [5]], pad_id=3)
    assert padding(TensorDataset(column, column), pad_id={1: -100}) == {0: 3, 1: -100}
    with pytest.raises(InvalidValueError, match="names the field '2'"):
        DataLoader(TensorDataset(column, column), pad_id={2: 0})


def test_a_field_that_may_be_a_mask_or_labels_never_gets_pad_id():
    ids, masks, labels = [[5, 6], [7]], [[1, 1], [1]], [[-100, 6], [7]]
    for data in [
        list(zip(ids, masks, strict=True)),
        list(zip(masks, ids, strict=True)),
        list(zip(ids, ids, strict=True)),
        rows(input_ids=5, targets=5),
        rows(tokens=5, ner_tags=3),
        TensorDataset(*map(TokenArray.from_lists, (ids, masks))),
        TensorDataset(TokenArray.from_lists(ids, pad_id=9), TokenArray.from_lists(ids)),
    ]:
        with pytest.raises(InvalidValueError, match=r"may be a mask or labels.*pad_id=\{field: value\}"):
            padding(data, pad_id=9)
    assert padding(list(zip(ids, masks, strict=True)), pad_id=0) == {0: 0, 1: 0}
    assert padding(TensorDataset(*map(np.array, ([[5], [6]], [[1], [0]]))), pad_id=9) == {0: 6, 1: 0}
    # The second batch has no -100 of its own to show what it is.
    later = list(zip(ids * 2, labels + ids, strict=True))
    assert [batch[1][1] for batch in plain(DataLoader(later, 2, pad_id=9))] == [[7, -100]] * 2
    # Two texts of an item may have equal lengths throughout one batch.
    pairs = [([5, 6], [5, 6]), ([7], [7]), ([5], [5, 6])]
    assert plain(next(iter(DataLoader(pairs, 2, pad_id=9)))) == [[[5, 6], [7, 9]]] * 2
    tokens = TokenArray.from_lists(ids, masks=masks)
    assert padding(TensorDataset(tokens, tokens.masks), pad_id=9) == {0: 9, 1: 0}


def test_numpy_batches():
    (batch,) = DataLoader([{"pair": ([1, 2], 0.5), "text": "a"}] * 2, 2, format="numpy")
    assert [type(part) for part in batch["pair"]] == [np.ndarray] * 2
    assert batch["text"] == ["a", "a"]
    with pytest.raises(InvalidValueError, match="format must be"):
        DataLoader([1], format="pt")


def test_a_hash_beyond_int64_is_neither_wrapped_nor_rounded():
    large = 2**63 + 5
    assert plain(DataLoader([{"hash": large}] * 2, 2)) == [{"hash": [large] * 2}]
    for values in [large, 1], [[large], [large]]:
        with pytest.raises(InvalidValueError, match=f"field hash holds {large}"):
            list(DataLoader([{"hash": value} for value in values], 2))
