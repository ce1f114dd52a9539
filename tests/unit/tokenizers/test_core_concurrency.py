"""One encoder among threads, forks and signals."""

import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat

import pytest

from flakemill.tokenizers._native.encoder import Encoder
from support.vocabularies import random_vocabulary, random_words, rows

TEXTS = [random_words(seed, 500) for seed in range(60)]
VOCABULARY = random_vocabulary(0, TEXTS[0], 200)


@pytest.fixture(scope="module")
def expected():
    return rows(Encoder(*VOCABULARY).encode_batch(TEXTS, 1))


def test_threads_share_an_encoder_while_its_cache_grows(expected):
    encoder = Encoder(*VOCABULARY)

    def use(turn):
        if turn % 2:
            return [encoder.encode(text) for text in TEXTS]
        return rows(encoder.encode_batch(TEXTS, 1 + turn))

    with ThreadPoolExecutor(6) as pool:
        assert all(result == expected for result in pool.map(use, range(6)))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_in_the_middle_of_another_threads_call(expected):
    encoder = Encoder(*VOCABULARY)
    busy = threading.Thread(target=encoder.encode_batch, args=(TEXTS * 40, 2))
    busy.start()
    child = os.fork()
    if child == 0:
        try:
            signal.alarm(60)
            os._exit(int(rows(encoder.encode_batch(TEXTS, 2)) != expected))
        finally:
            os._exit(2)
    busy.join()
    assert os.waitpid(child, 0)[1] == 0


def test_threads_that_the_system_refuses_are_done_without(expected, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert rows(Encoder(*VOCABULARY).encode_batch(TEXTS, 4)) == expected


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("work", ["many texts", "one word"])
def test_ctrl_c_stops_a_long_call(work, threads, expected):
    encoder = Encoder(*VOCABULARY)
    word = TEXTS[0].replace(" ", "")
    texts = repeat(word, 200_000) if work == "many texts" else [word * 4000]  # each takes many seconds
    pressed = []

    def press():
        pressed.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    running = threading.active_count()
    timer = threading.Timer(0.1, press)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()  # it can only fire if the call has released the GIL
            encoder.encode_batch(texts, threads)
    finally:
        timer.join()
        signal.signal(signal.SIGINT, previous)
    assert time.process_time() - pressed[0] < threads  # processor time, which a busy machine does not stretch
    assert threading.active_count() == running
    assert rows(encoder.encode_batch(TEXTS, threads)) == expected
