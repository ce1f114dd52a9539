"""Telling which encoding a file is in, where that is clear."""

import codecs
import re

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Latin code pages differ in a few letters, too few for statistics. What tells them apart is whether the
# letters of a reading belong to one language.
_WESTERN = ("àâæçéèêëîïôœùûü", "äöüßé", "áéíñóúü", "áàâãçéêíóôõú", "àèéìòù", "æøåé", "åäöé", "áðéíóúýþæö")
_CENTRAL = ("áčďéěíňóřšťúůýž", "áäčďéíĺľňóôŕšťúýž", "ąćęłńóśźż", "áéíóöőúüű", "čćđšž", "ăâîşţ")
_ALPHABETS = {
    "cp1252": _WESTERN,
    "cp1250": _CENTRAL,
    "iso8859-2": _CENTRAL,
    "cp1254": ("âçğıİîöşüû",),
    "cp1257": ("ąčęėįšųūž", "āčēģīķļņšūž"),
    "mac-roman": _WESTERN,
    "cp850": _WESTERN,
}
_PUNCTUATION = "\xa0‘’‚“”„–—…•·«»‹›¡¿€£¥¢©®™°±×÷§µ²³¼½¾ªº´"
_MISPLACED = re.compile(
    r"""
    [a-z][À-ÖØ-ÞŠŽŒ] | [A-Z][À-ÖØ-Þ][a-z]           # a capital inside a word
    | [À-ÖØ-Þ][A-Z][a-z]
    | [A-Za-z][“”•«»‹›¡¿€£¥¢©®™°±×÷§µ²³¼½¾ªº][a-z]  # a symbol inside a word
    | [A-Za-z][‚„]                                  # an opening quote that ends a word
    """,
    re.VERBOSE,
)
# An East Asian text is told by its commonest characters, which no wrong reading gives in such numbers.
_JAPANESE = "のにはをたがでてとしれさいるな"
_COMMONEST = {
    "cp932": _JAPANESE,
    "euc_jp": _JAPANESE,
    "cp949": "이다는의에을를하고가은한로서기지니",
    "gb18030": "的一是不了在人有中为和我他这个们国年",
    "cp950": "的一是不了在人有中為和我他這個們國年",
}
_OTHER_SCRIPTS = ["cp1251", "koi8_r", "cp866", "cp1253", "cp1255", "cp1256", "cp874"]


def is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def is_plainly_utf8(chunk: bytes) -> bool:
    """Whether the chunk's whole lines are UTF-8, with too much beyond ASCII for that to be chance."""
    lines = chunk[chunk.find(b"\n") + 1 : chunk.rfind(b"\n") + 1]
    return is_utf8(lines) and len(lines) - len(lines.decode()) >= 16


def marked_encoding(head: bytes) -> str | None:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), None)


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32 with no byte-order mark shows by where its zero bytes lie."""
    head = head[: 1 << 14]
    if b"\0" not in head:
        return None
    # Text with a stray zero byte decodes as UTF-16 too, but as nonsense with little ASCII in it.
    may_be_utf8 = is_utf8(head) and not re.search(rb"[\x01-\x08\x0e-\x1a]", head)
    scores = {}
    for name in "utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be":
        try:
            text = codecs.getincrementaldecoder(name)().decode(head)
        except UnicodeDecodeError:
            continue
        plain = len(text.encode("ascii", "ignore"))
        has_the_lines = 2 * text.count("\n") > head.count(b"\n") > 1
        is_likely = plain >= 0.6 * len(text) if may_be_utf8 else 8 * plain >= len(text) or has_the_lines
        if text and "\0" not in text and is_likely:
            scores[name] = plain
    return max(scores, key=scores.__getitem__, default=None)


def is_damaged_utf8(sample: bytes) -> bool:
    """Whether lines with bytes beyond ASCII are UTF-8 with faults, rather than another encoding."""
    text = sample.decode(errors="surrogateescape")
    bad = len(re.findall("[\udc80-\udcff]", text))
    good = len(text) - len(text.encode("ascii", "ignore")) - bad
    # East Asian encodings form valid sequences by chance, but seldom a whole valid line.
    lines = sample.splitlines()
    return bad <= 1 or good >= bad or 10 * sum(map(is_utf8, lines)) >= len(lines)


def legacy_encoding(sample: bytes) -> str | None:
    """The one encoding in which the sample reads as a language, if there is one."""
    if len(set(sample) - set(range(0x80))) == 1:  # one value is some letter in most code pages
        return "cp1252" if _is_written_in(sample.decode("cp1252", "replace"), _WESTERN) else None
    readings: dict[str, str] = {}
    for name, alphabets in _ALPHABETS.items():
        text = sample.decode(name, "replace")
        if _is_written_in(text, alphabets):
            readings.setdefault(text, name)
    names = list(readings.values())
    if len(names) == 1 or names[:1] == ["cp1252"]:
        return names[0]
    if names:
        return None
    # English with names and loanwords from several languages.
    if _is_written_in(sample.decode("cp1252", "replace"), ("".join(_WESTERN[:-1]),)):
        return "cp1252"
    return _east_asian(sample) or _other_script(sample)


def _is_written_in(text: str, alphabets: tuple[str, ...]) -> bool:
    foreign = [character for character in text if not character.isascii()]
    if "\ufffd" in text or "\0" in text or 200 * len(_MISPLACED.findall(text)) > len(foreign):
        return False
    # Another script, read as Latin, gives words with no ASCII letter.
    words = [word for word in re.findall(r"[^\W\d_]{2,}", text) if not word.isascii()]
    if 4 * sum(not word.encode("ascii", "ignore") for word in words) > len(words):
        return False
    for alphabet in alphabets:
        known = set(alphabet + alphabet.upper() + _PUNCTUATION)
        if 200 * sum(character not in known for character in foreign) <= len(foreign):
            return True
    return False


def _east_asian(sample: bytes) -> str | None:
    for name, commonest in _COMMONEST.items():
        text = sample.decode(name, "replace")
        foreign = len(text) - len(text.encode("ascii", "ignore"))
        hits = [text.count(character) for character in commonest]
        if "\ufffd" in text or sum(map(bool, hits)) < 4:
            continue
        if sum(hits) >= foreign * (0.05 if name in ("gb18030", "cp950") else 0.1):
            return name
    return None


def _other_script(sample: bytes) -> str | None:
    # Without keys, markup and numbers, which would drown the statistics.
    words = b" ".join(word for word in sample.split() if not word.isascii())
    if len(words) < 100:
        return None
    try:
        from charset_normalizer import from_bytes
    except ImportError:
        return None
    matches = list(from_bytes(words, cp_isolation=_OTHER_SCRIPTS, preemptive_behaviour=False))
    if not matches or matches[0].chaos > 0.1 or matches[0].coherence < 0.2:
        return None
    best, *rivals = matches
    if any(rival.coherence > best.coherence - 0.1 and rival.chaos < best.chaos + 0.05 for rival in rivals):
        return None
    return best.encoding
