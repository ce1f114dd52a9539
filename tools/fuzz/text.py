"""The compiled core against the plain reference, on text that dwells on its boundaries."""

from random import Random

from flakemill import FlakemillError
from flakemill._native import characters
from flakemill.tokenizers._native import split
from flakemill.tokenizers._native.alphabet import BYTE_TOKENS
from flakemill.tokenizers._native.encoder import Encoder
from flakemill.tokenizers._native.trainer import Trainer
from flakemill.tokenizers.engines import reference

ATOMS = [*"aeZ19 \n\r\t'.<\0\x85\xa0é²ſж٣猫\u3000\u0301🙂\U0010ffff", "'s", "'LL", "'re", " the", "\r\n"]
ATOMS += [*"/Жの・▁\u200d\u0323\u094d\U0001d165"]
# Around the sizes of keys, vectors and blocks.
LENGTHS = [size + step for size in (8, 16, 32, 64, 256) for step in (-1, 0, 1)]
BLOCK = 16384


def random_text(draw: Random, *, long: bool = False) -> str:
    # Few atoms in one text, so that every width of Python's strings comes up.
    atoms = draw.sample(ATOMS, draw.randint(1, 6))
    if draw.random() < 0.2:
        atoms.append(chr(draw.choice([draw.randrange(0xD800), draw.randrange(0xE000, 0x110000)])))
    runs = (draw.choice(atoms) * (draw.choice(LENGTHS) if draw.random() < 0.05 else 1) for _ in range(80))
    text = "".join(runs)[: draw.choice([0, 1, 2, 400, 400, *LENGTHS])]
    if long and text and draw.random() < 0.1:
        size = draw.randint(1, 3) * BLOCK + draw.randint(-70, 70)
        return (text * (size // len(text) + 1))[:size]
    return text


def _pattern(draw: Random) -> str:
    characters.use_vectors(draw.random() < 0.5)
    return draw.choice(split.PATTERNS)


def splitter(draw: Random) -> None:
    pattern, text = _pattern(draw), random_text(draw, long=True)
    assert split.split(text, pattern) == reference.split(text, pattern)


def _train(texts: list[str], pattern: str, threads: int, limit: int) -> list[tuple[bytes, bytes]]:
    learner = Trainer(pattern, threads)
    learner.feed(texts)
    return learner.merges(limit)


def trainer(draw: Random) -> None:
    pattern, limit = _pattern(draw), draw.randrange(150)
    texts = [random_text(draw) for _ in range(draw.randrange(6))]
    merges = _train(texts, pattern, 1, limit)
    assert merges == reference.train(texts, pattern, limit, 1, [], lambda _: None)
    assert merges == _train(texts * draw.choice([2, 1000]), pattern, 3, limit)


def encoder(draw: Random) -> None:
    pattern = _pattern(draw)
    texts = [random_text(draw) for _ in range(draw.randint(1, 6))]
    learnt = _train(texts, pattern, 1, draw.randrange(100))
    tokens = BYTE_TOKENS + [left + right for left, right in learnt]
    id_of = {token: id_ for id_, token in enumerate(tokens)}
    merges = [(id_of[left], id_of[right], id_of[left + right]) for left, right in learnt]
    if draw.random() < 0.3:  # a file may rank a merge before those that make its parts
        draw.shuffle(merges)
    prefix_space, ignore_merges = draw.random() < 0.2, draw.random() < 0.2
    fast, plain = (
        kind(tokens, merges, pattern=pattern, prefix_space=prefix_space, ignore_merges=ignore_merges)
        for kind in (Encoder, reference.Encoder)
    )
    texts += [text[draw.randint(0, len(text)) :] + text[:9] for text in texts]
    expected = [plain.encode(text) for text in texts]
    assert [fast.encode(text) for text in texts] == expected
    copies = draw.choice([1, 1, 1, 300])
    ids = fast.encode_batch(texts * copies, draw.randint(1, 3))[0]
    assert ids.tolist() == [id_ for row in expected for id_ in row] * copies
    if not prefix_space:
        text = random_text(draw, long=True) * draw.randint(1, 4)
        assert fast.decode(fast.encode(text)) == fast.decode(fast.encode_batch([text], 2)[0]) == text
    noise = draw.choices(range(len(tokens)), k=draw.randrange(40))
    assert fast.decode(noise) == plain.decode(noise)


def arrow(draw: Random) -> None:
    """A column's bytes are read in place, and need not be UTF-8."""
    import pyarrow as pa

    pattern = _pattern(draw)
    rows = [bytearray(random_text(draw, long=True).encode()) for _ in range(draw.randint(1, 4))]
    if (row := draw.choice(rows)) and draw.random() < 0.7:
        at = draw.choice([0, len(row) - 1, draw.randrange(len(row))])
        row[at : at + 1] = draw.choice(
            [b"", b"\xff", b"\x80", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90", b"\xf0"]
        )
    column = pa.array(map(bytes, rows), pa.binary()).view(pa.string())
    valid = all(row.decode(errors="ignore").encode() == row for row in rows)
    engine = Encoder(BYTE_TOKENS, [], pattern=pattern)
    try:
        ids = engine.encode_batch(column, 2)[0]
    except FlakemillError:
        assert not valid
    else:
        assert valid
        assert engine.decode_bytes(ids) == b"".join(rows)
