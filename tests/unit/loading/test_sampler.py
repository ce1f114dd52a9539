"""The order of samples, and its division among ranks."""

import tracemalloc
from collections import Counter
from itertools import islice

import numpy as np
import pytest

from flakemill import DistributedSampler, get_rank, get_world_size
from flakemill._permutation import LONGEST_SORTED, Permutation, shuffled_range
from flakemill.errors import InvalidTypeError, InvalidValueError


def shares(length, ranks, **options):
    return [list(DistributedSampler(range(length), ranks, rank, **options)) for rank in range(ranks)]


@pytest.mark.parametrize("length", [0, 1, 2, 100, LONGEST_SORTED + 1, 2**17])
def test_an_order_is_a_permutation(length):
    assert sorted(shuffled_range(length, 1, 2)) == list(range(length))


def test_orders_never_change():
    assert shares(10, 1, seed=0) == [[6, 3, 7, 2, 9, 4, 1, 8, 5, 0]]
    assert list(islice(DistributedSampler(range(10**9), 1, 0, seed=7), 4)) == [
        259099962,
        890657948,
        901823294,
        206269390,
    ]


def test_short_orders_are_equally_likely():
    counts = Counter(tuple(shuffled_range(3, 0, epoch)) for epoch in range(1200))
    assert len(counts) == 6
    assert 150 < min(counts.values()) <= max(counts.values()) < 250


def test_long_orders_keep_nothing_of_position_neighbour_or_epoch():
    positions = np.arange(100_000)
    first, second = (Permutation(len(positions), 0, epoch)[positions] for epoch in (0, 1))
    for a, b in [(positions, first), (first[:-1], first[1:]), (first, second), (positions % 2, first % 2)]:
        assert abs(np.corrcoef(a, b)[0, 1]) < 0.015


def test_a_billion_samples_take_constant_memory():
    tracemalloc.start()
    sampler = DistributedSampler(range(10**9), 8, 3)
    indices = list(islice(sampler, 1000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6
    assert len(sampler) == 125_000_000
    assert len(set(indices)) == 1000
    assert min(indices) < 10**7 < 10**9 - 10**7 < max(indices) < 10**9


@pytest.mark.parametrize(("length", "ranks"), [(10, 3), (12, 3), (2, 5), (0, 2)])
def test_training_has_equal_steps_and_evaluation_each_sample_once(length, ranks):
    (order,) = shares(length, 1)
    padded, dropped = shares(length, ranks), shares(length, ranks, drop_last=True)
    assert {len(share) for share in padded} == {-(-length // ranks)}
    assert [index for step in zip(*padded, strict=True) for index in step][:length] == order
    assert [index for step in zip(*dropped, strict=True) for index in step] == order[
        : length - length % ranks
    ]
    assert shares(length, ranks, exact=True) == [order[rank::ranks] for rank in range(ranks)]
    assert len(DistributedSampler(range(length), ranks, 1, exact=True)) == len(order[1::ranks])


def test_seed_and_epoch_each_change_the_order():
    sampler = DistributedSampler(range(50), 1, 0)
    first = list(sampler)
    assert list(sampler) == first
    sampler.set_epoch(1)
    assert first != list(sampler) != shares(50, 1, seed=1)[0] != first
    assert shares(5, 2, shuffle=False) == [[0, 2, 4], [1, 3, 0]]


def test_bad_arguments():
    with pytest.raises(InvalidValueError, match="rank must be below"):
        DistributedSampler(range(5), 2, 2)
    with pytest.raises(InvalidValueError, match="drop_last must be False"):
        DistributedSampler(range(5), exact=True, drop_last=True)
    with pytest.raises(InvalidTypeError, match="with a length"):
        DistributedSampler(iter([]))


SLURM = {"SLURM_PROCID": "5", "SLURM_NTASKS": "8"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, (0, 1)),
        ({"RANK": "", "WORLD_SIZE": ""}, (0, 1)),
        (SLURM, (5, 8)),
        ({**SLURM, "RANK": "1", "WORLD_SIZE": "2"}, (1, 2)),
        ({**SLURM, "ENVIRONMENT": "BATCH", "SLURM_PROCID": "0"}, (0, 1)),
        ({**SLURM, "ENVIRONMENT": "BATCH", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "6"}, (5, 6)),
    ],
)
def test_ranks_come_from_the_launcher(variables, expected, monkeypatch):
    monkeypatch.setattr("os.environ", variables)
    sampler = DistributedSampler(range(9))
    assert (get_rank(), get_world_size()) == (sampler.rank, sampler.num_replicas) == expected


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "two")
    with pytest.raises(InvalidValueError, match="WORLD_SIZE"):
        get_world_size()
