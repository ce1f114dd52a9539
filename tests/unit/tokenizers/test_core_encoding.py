"""The compiled splitter and encoder on input large enough to reach their blocks, caches and vector code."""

import numpy as np
import pyarrow as pa
import pytest

from flakemill._native import characters as _characters
from flakemill.errors import FormatError, InvalidTypeError, InvalidValueError, OutOfRangeError
from flakemill.tokenizers._native import split as _split
from flakemill.tokenizers._native.encoder import Encoder
from flakemill.tokenizers.engines import patterns, reference
from support.vocabularies import BYTES, long_text, random_vocabulary, random_words, rows


@pytest.fixture(params=["avx2", "plain"])
def _each_path(request):
    wanted = request.param == "avx2"
    if _characters.use_vectors(wanted) != wanted:
        pytest.skip("needs a processor with AVX2")
    yield
    _characters.use_vectors(True)


def widened(tokens, merges):
    """The same vocabulary with ids beyond 16 bits."""
    return [b""] * 70_000 + tokens, [tuple(id_ + 70_000 for id_ in merge) for merge in merges]


def assert_as_reference(texts, tokens, merges, **options):
    fast, plain = Encoder(tokens, merges, **options), reference.Encoder(tokens, merges, **options)
    expected = [plain.encode(text) for text in texts]
    assert rows(fast.encode_batch(texts, 3, before=[1], after=[2, 0])) == [[1, *r, 2, 0] for r in expected]
    assert rows(fast.encode_batch(pa.array(texts), 1)) == expected  # now from the cache
    assert list(map(fast.encode, texts)) == expected


@pytest.mark.usefixtures("_each_path")
@pytest.mark.parametrize("pattern", patterns.NAMES)
def test_splitting_across_windows_and_blocks(pattern):
    for seed in range(100):
        text = long_text(seed, 5000 if seed < 4 else 120)
        assert _split.split(text, pattern) == reference.split(text, pattern), seed


@pytest.mark.usefixtures("_each_path")
def test_every_character_becomes_its_utf8():
    ends = (0x80, 0x100, 0x10000, 0x110000)  # one for each way in which Python stores a str
    texts = ["".join(map(chr, [*range(min(end, 0xD800)), *range(0xE000, end)])) for end in ends]
    ids, _ = Encoder(BYTES, []).encode_batch(texts, 2)
    assert ids.astype(np.uint8).tobytes() == "".join(texts).encode()


@pytest.mark.usefixtures("_each_path")
@pytest.mark.parametrize("seed", range(8))
def test_ids_with_any_options(seed):
    texts = [long_text(10 * seed + k, parts) for k, parts in enumerate([0, 3, 300, 1200, 1, 300])]
    texts += random_words(seed, 200, "abé猫", 30).split()
    tokens, merges = random_vocabulary(seed, "".join(texts), 300)
    if seed % 3 == 0:  # a vocabulary that lacks some bytes
        used = {id_ for merge in merges for id_ in merge} | {0, 1, 2}
        tokens = [token if id_ in used else b"" for id_, token in enumerate(tokens)]
    if seed & 1:
        tokens, merges = widened(tokens, merges)
    options = {"pattern": patterns.NAMES[seed // 2], "ignore_merges": seed in (2, 5, 7)}
    assert_as_reference(texts, tokens, merges, prefix_space=seed == 1, **options)


@pytest.mark.parametrize("wide", [False, True])
def test_words_of_every_length_around_the_limits(wide):
    words = random_words(1, 400, "ab").replace(" ", "")
    texts = [
        run[:size]
        for size in [*range(35), 127, 128, 129, 511, 512, 513]
        for run in (words, "a" * 600, "\0" * 600)
    ]
    vocabulary = random_vocabulary(2, "\0" * 200 + words, 60)
    assert_as_reference(texts, *(widened(*vocabulary) if wide else vocabulary))


def test_a_megabyte_word():
    tokens = [*BYTES, *(b"a" * 2**power for power in range(1, 11))]
    merges = [(half, half, id_) for id_, half in enumerate([97, *range(256, 265)], 256)]
    assert Encoder(tokens, merges).encode("a" * (2**20 + 3)) == [265] * 1024 + [256, 97]


def test_the_pair_of_token_zero_with_itself_merges():
    assert Encoder([b"a", b"aa"], [(0, 0, 1)]).encode("aaa") == [1, 0]


def test_the_id_width_follows_the_vocabulary():
    for size, dtype in ((2**16, np.uint16), (2**16 + 1, np.uint32)):
        ids, offsets = Encoder([b""] * (size - 1) + [b"a"], []).encode_batch(["a", "a"], 1)
        assert (ids.dtype, ids.tolist(), offsets.dtype) == (dtype, [size - 1] * 2, np.int64)


def test_ids_stay_the_same_while_the_cache_grows_and_starts_over():
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (1_200_000, 6), np.uint8)  # more words than it can hold
    letters[:, 0] = ord(" ")
    data = letters.tobytes()
    encoder = Encoder([*BYTES, b"ab"], [(97, 98, 256)])
    ids, _ = encoder.encode_batch([data.decode()], 2)
    assert np.array_equal(np.where(ids == 256, 1, ids), np.frombuffer(data.replace(b"ab", b"\1"), np.uint8))


def test_watched_texts_and_subclasses_go_to_the_caller():
    class Marked(str):
        pass

    encoder = Encoder(BYTES, [], watch=[b"<s>", b"<s>x", b"[a b]"], watch_normal=["\u0301".encode()])
    ordinary = ["", "<", "<s", "[a b", "é", "<t>[]"]
    watched = ["<s>", "x[a b]", "猫e\u0301", Marked("marked")]
    # Wherever a long text is cut, some of these have the cut inside their token.
    watched += ["x" * size + "[a b]" + " y" * 9000 for size in range(8188, 8194)]
    texts = [text for pair in zip(watched, ordinary * 2, strict=False) for text in pair]
    assert [text for text in texts if encoder.encode_ordinary(text) is None] == watched

    seen = []
    batch = encoder.encode_batch(texts, 2, after=[0], careful=lambda t: seen.append(t) or [7] * (len(t) % 3))
    assert list(map(type, seen)) == list(map(type, watched))
    assert rows(batch) == [[7] * (len(t) % 3) if t in watched else [*t.encode(), 0] for t in texts]
    assert rows(encoder.encode_batch(pa.array(["a", "<s>"]), 1, careful=lambda t: None)) == [[97], [*b"<s>"]]
    with pytest.raises(OutOfRangeError):
        encoder.encode_batch(["<s>"], 1, careful=lambda text: [256])


@pytest.mark.parametrize(
    "form",
    [
        list,
        iter,
        *(lambda ids, t=t: np.array(ids, t) for t in ["u2", "u4", "i2", "i4", "i8", "u8", ">i4", "O"]),
        lambda ids: np.repeat(ids, 2)[::2],
    ],
)
def test_decoding_lists_and_arrays(form):
    tokens = [*BYTES, b"long" * 300, b"<s>"]
    encoder = Encoder(tokens, [], special=[257])
    ids = [256, 257, *"猫".encode()] * 300
    assert encoder.decode(form(ids)) == ("long" * 300 + "<s>猫") * 300
    assert encoder.decode_bytes(form(ids), True) == ("long" * 300 + "猫").encode() * 300
    with pytest.raises(OutOfRangeError, match=r"ids\[1500\] is 258"):
        encoder.decode(form([*ids, 258]))


@pytest.mark.parametrize(
    ("ids", "kind"),
    [
        *(
            (ids, OutOfRangeError)
            for ids in ([-1], [2**32], [10**5000], np.array([-1]), np.array([-1], "i4"))
        ),
        *((ids, InvalidTypeError) for ids in ([None], [1.0], np.ones(1), np.ones((2, 2), int), "ab", 5)),
        (np.array(5), InvalidTypeError),
    ],
    ids=range(12),
)
def test_bad_ids(ids, kind):
    with pytest.raises(kind, match="ids"):
        Encoder(BYTES, []).decode(ids)


@pytest.mark.parametrize("merges", [[(0, 1, 256)], [(-1, 0, 0)], [(0, 1, 2)], [(0, 1)], [(0, 1, 2**70)]])
def test_inconsistent_merges(merges):
    with pytest.raises(FormatError, match="merge"):
        Encoder(BYTES, merges)


@pytest.mark.parametrize("before", [3, 30_000])
def test_a_lone_surrogate_in_one_text(before):
    with pytest.raises(InvalidValueError, match=f"^text holds a lone surrogate.*position {before}"):
        Encoder(BYTES, []).encode("a" * before + "\ud800")
