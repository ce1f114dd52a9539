"""Made-up text for the tests of curation."""

from random import Random

# What the rules look for, and characters of every width and kind.
ATOMS = [
    *' \n\r\t\xa0\u3000.!#{-•…")”。猫กิ्é\u0301\xadßİ🙂\0',
    *["\n\n", "\r\n", "...", "the ", "of ", "a b ", "c d e f g ", "[1]", "[", "[edit]", "Lorem Ipsum", "42"],
    *["JavaScript", "use cookies", "one two three.\n", "abcdefgh", "ABCDEFGHIJKLMNOP "],
]
_SYLLABLES = [first + second for first in "bcdfghlmnprstvw" for second in "aeiou"]


def words(seed, count):
    draw = Random(seed)
    return ["".join(draw.choices(_SYLLABLES, k=3)) for _ in range(count)]


def page(seed):
    """Eight lines that pass every quality rule."""
    sentence = "{} the {} {} of {} the {} {} {} {} {} {}."
    return "\n".join(sentence.format(*words(f"{seed} {line}", 10)).capitalize() for line in range(8))
