"""What the compiled trainer promises beyond equal merges, which test_core_equals_reference.py covers."""

import random
import signal
import threading
import time
import tracemalloc
from itertools import repeat

import pytest

from flakemill import FlakemillError
from flakemill.tokenizers import progress
from flakemill.tokenizers._native.trainer import Trainer
from flakemill.tokenizers.engines import reference


def train(texts, limit, *, threads=1, **options):
    trainer = Trainer("gpt2", threads)
    trainer.feed(texts)
    return trainer.merges(limit, **options)


@pytest.fixture(scope="module")
def corpus():
    """Enough blocks for several threads, and enough words, short and long, to make the tables grow."""
    draw = random.Random(0)
    words = ["".join(draw.choices("abcdeé語", k=draw.randint(1, 24))) for _ in range(20_000)]
    return [" ".join(draw.choices(words, k=draw.randrange(200))) for _ in range(600)]


def test_merges_ignore_threads_order_and_batching(corpus):
    expected = train(corpus, 3000)
    assert len(expected) == 3000
    assert train(corpus, 3000, threads=2) == expected
    assert train(corpus[::-1], 3000, threads=5) == expected
    trainer = Trainer("gpt2", 3)
    trainer.feed(iter(corpus[:7]))
    trainer.feed([corpus[7:400], corpus[400:]])
    assert trainer.merges(3000) == expected


def test_words_that_differ_only_in_length_or_far_from_their_start():
    texts = ["\0" * length for length in range(1, 40)] + [
        "a" * at + "b" + "a" * (33 - at) for at in range(34)
    ]
    assert train(texts, 500) == reference.train(texts, "gpt2", 500, 1, [], lambda _: None)


def test_a_huge_word():
    merges = train(["a" * 2**20], 100)
    assert merges == [(b"a" * 2**power,) * 2 for power in range(20)]


def test_a_reserved_token_is_never_made():
    texts = ["abc"] * 3 + ["bc"]
    assert train(texts, 9) == [(b"b", b"c"), (b"a", b"bc")]
    assert train(texts, 9, reserved=[b"ab\xff", b"bc"]) == [(b"a", b"b"), (b"ab", b"c")]


def test_nothing_to_learn():
    assert train([], 9) == train(["", "a"], 9) == train(["ab"], 0) == train(["ab"], 9, min_freq=2**70) == []


def test_a_stream_is_not_held():
    tracemalloc.start()
    try:
        assert train((f"{number}" + " word" * 100_000 for number in range(80)), 1) == [(b"o", b"r")]
        assert tracemalloc.get_traced_memory()[1] < 25_000_000  # of 40 million
    finally:
        tracemalloc.stop()


def test_a_bad_text_is_named_whichever_thread_meets_it(corpus):
    trainer = Trainer("gpt2", 4)
    with pytest.raises(FlakemillError, match=r"\b500\b.*surrogate"):
        trainer.feed([*corpus[:500], "a\ud800", *corpus[500:]])
    with pytest.raises(FlakemillError, match="make a new one"):
        trainer.merges(1)


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_stops_an_endless_corpus(threads):
    def interrupt(*_):
        raise KeyboardInterrupt

    running = set(threading.enumerate())
    handler = signal.signal(signal.SIGALRM, interrupt)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.05)
        with pytest.raises(KeyboardInterrupt):
            train(repeat("some words " * 1000), 1, threads=threads)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, handler)
    deadline = time.monotonic() + 10  # a thread that was just starting ends by itself
    while set(threading.enumerate()) - running:
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_merging_reports_progress_and_can_be_stopped(corpus):
    reports = []

    def report(merges):
        reports.append(merges)
        if merges:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(corpus, 100_000, progress=report)
    assert 0 < reports[-1] < 100_000


def test_only_long_training_prints(capsys, monkeypatch):
    with progress.training_progress(1000) as (on_text, on_merge):
        on_text(5)
    assert capsys.readouterr().err == ""

    clock = iter([0, 3, 3.5, 6, 6])
    with monkeypatch.context() as patch:
        patch.setattr(time, "monotonic", lambda: next(clock))
        with progress.training_progress(1000) as (on_text, on_merge):
            on_text(2_500_000)
            on_merge(1)
            on_merge(700)
    assert [line.split(": ")[1] for line in capsys.readouterr().err.splitlines()] == [
        "2.5 million characters read (3 s)",
        "700 of 1,000 merges (6 s)",
        "done (6 s)",
    ]
