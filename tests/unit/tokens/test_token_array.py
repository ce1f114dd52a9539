import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from flakemill import FlakemillError, TensorDataset, TokenArray

documents = st.lists(st.lists(st.integers(0, 70_000), max_size=5), max_size=8)


def as_lists(tokens):
    return [row.tolist() for row in tokens]


@given(documents, st.data())
def test_indexing_agrees_with_a_list_of_lists(rows, data):
    tokens = TokenArray.from_lists(iter(rows), pad_id=7)
    assert len(tokens) == len(rows)
    assert as_lists(tokens) == rows
    assert [tokens[i].tolist() for i in range(-len(rows), len(rows))] == rows + rows

    part = data.draw(st.slices(len(rows) + 2))
    assert tokens[part] == TokenArray.from_lists(rows[part], pad_id=7)
    picks = data.draw(st.lists(st.sampled_from(range(-len(rows), len(rows))))) if rows else []
    assert as_lists(tokens[picks]) == [rows[i] for i in picks]
    assert as_lists(tokens[np.arange(len(rows)) % 2 == 0]) == rows[::2]


def test_the_width_follows_the_largest_id():
    assert TokenArray.from_lists([[65_535]]).ids.dtype == np.uint16
    assert TokenArray.from_lists([[], [65_536]]).ids.tolist() == [65_536]


def test_arrays_and_contiguous_slices_are_not_copied():
    ids = np.arange(6, dtype=np.uint32)
    tokens = TokenArray(ids, [0, 2, 2, 6])
    assert tokens.ids is ids
    assert np.shares_memory(tokens[1:].ids, ids)
    assert np.shares_memory(tokens[np.int64(2)], ids)


def test_equality_looks_at_documents_and_padding_but_not_width():
    tokens = TokenArray(np.array([1, 2, 3], np.uint32), [0, 1, 3])
    assert tokens == TokenArray.from_lists([[1], [2, 3]])
    assert tokens != TokenArray.from_lists([[1, 2], [3]])
    assert tokens != TokenArray.from_lists([[1], [2, 4]])
    assert tokens != TokenArray.from_lists([[1], [2, 3]], pad_id=0)
    assert tokens != [[1], [2, 3]]


TWO = TokenArray.from_lists([[1], [2, 3]])


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: TokenArray([1.5], [0, 1]), TypeError, "ids must hold integers"),
        (lambda: TokenArray([[1]], [0, 1]), ValueError, "one dimension"),
        (lambda: TokenArray([1], []), ValueError, "start at 0 and end at 1"),
        (lambda: TokenArray([1], [0, 2]), ValueError, "start at 0 and end at 1"),
        (lambda: TokenArray([1, 2], [0, 2, 1, 2]), ValueError, "position 2"),
        (lambda: TokenArray([1], [0, 1], pad_id="0"), TypeError, "pad_id"),
        (lambda: TokenArray.from_lists([[1], [-1]]), ValueError, "row 1 holds the negative id -1"),
        (lambda: TokenArray.from_lists([[2**32]]), ValueError, "row 0 holds the id 4294967296"),
        (lambda: TokenArray.from_lists([[1], None]), TypeError, "row 1"),
        (lambda: TokenArray.from_lists([1, 2]), ValueError, "row 0"),
        (lambda: TWO[2], IndexError, "index 2 is out of range for 2 rows"),
        (lambda: TWO[[0, -3]], IndexError, "index -3"),
        (lambda: TWO[[True]], IndexError, "mask"),
        (lambda: TWO[0.0], TypeError, "integers"),
        (lambda: TensorDataset(), ValueError, "at least one column"),
        (lambda: TensorDataset(TWO, [1, 2, 3]), ValueError, r"\[2, 3\] rows"),
        (lambda: TensorDataset(TWO, ["a", "b"]), TypeError, "column 1 must hold numbers"),
        (lambda: TensorDataset([[1], [2, 3]]), ValueError, "from_lists"),
        (lambda: TensorDataset(3), ValueError, "single number"),
        (lambda: TensorDataset([1, 2])[2], IndexError, "index 2"),
    ],
)
def test_bad_input_is_named(call, kind, message):
    with pytest.raises(kind, match=message) as caught:
        call()
    assert isinstance(caught.value, FlakemillError)


def test_a_dataset_item_has_a_row_of_each_column():
    dataset = TensorDataset(TWO, np.array([[0.5, 1.0], [1.5, 2.0]]), [7, 8])
    ids, features, label = dataset[-1]
    assert (len(dataset), ids.tolist(), features.tolist(), label) == (2, [2, 3], [1.5, 2.0], 8)
    assert [label for *_, label in dataset] == [7, 8]
    ids, _, labels = dataset[[1, 1, 0]]
    assert (as_lists(ids), labels.tolist()) == ([[2, 3], [2, 3], [1]], [8, 8, 7])
    assert dataset[:1][0] == TWO[:1]


def test_masks_follow_their_documents():
    stored = TokenArray.open(Path(__file__).parents[2] / "fixtures" / "tokens-v1")
    assert (stored.masks.offsets.tolist(), stored.masks.pad_id) == (stored.offsets.tolist(), 0)
    tokens = TokenArray.from_lists([[5, 6], [], [7]], masks=[[0, 1], [], [True]])
    for twin in (tokens[[0, 1, 2]], tokens[:], pickle.loads(pickle.dumps(tokens))):
        assert [mask.tolist() for mask in twin.masks] == [[0, 1], [], [1]]
    assert [mask.tolist() for mask in tokens[::-2].masks] == [[1], [0, 1]]
    assert TokenArray.from_lists([[5]]).masks is None
    for masks in ([[1]], [[1, 2]], []):
        with pytest.raises(ValueError, match="mask"):
            TokenArray.from_lists([[5, 6]], masks=masks)
