"""Generated text that dwells on the places where tokenizers go wrong."""

from hypothesis import strategies as st

FRAGMENTS = [
    *["'s", "'S", "'ſ", "'t", "'re", "'VE", "'m", "'ll", "'lL", "'d", "'", "''"],
    *[" ", "  ", "\n", "\r\n", "\n\n", "\t", "\x0b", "\x1c", "\x85", "\xa0", "\u2028", "\u3000", "\u200b"],
    *["a", "the", " the", "Zebra", "é", "猫", "ж", "🙂", "\U0001d400", "\0", "\x04", "\ufffd"],
    *["1", "23", "4567", "²", "٣", "Ⅷ", "\U00011de0", "!", "...", "<", ">", "|", "_"],
    # What NFC composes, reorders or replaces, in old and in new versions of Unicode.
    *["e\u0301", "\u0323", "\u0301", "\u0338", "\u212b", "\u1112\u1161", "\u11ab", "\u0958", "\u1df9"],
    *["\U00011935\U00011930", "\U000105d2\u0307"],
    # Where case, slashes, scripts and the metaspace decide.
    *[
        "AB",
        "Ж",
        "ǅ",
        "İ",
        "Σ",
        "/",
        "の",
        "・",
        "\u3040",
        "“",
        "▁",
        "ﬁ",
        "＜/s＞",
        "\u0600",
        "क\u094d",
        "\U0001d165",
    ],
]


def text_with(*extra):
    """Text made of the fragments, of `extra` ones, and of any characters."""
    parts = st.sampled_from(FRAGMENTS) | st.text(max_size=3)
    return st.lists(parts | st.sampled_from(extra) if extra else parts, max_size=25).map("".join)


tricky_text = text_with()
