"""The quality measures, and the lines that C4 keeps."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from .characters import ALNUM, BLANK, LETTER, STOP, UNSPACED, WHITE_SPACE, weight

Measures = dict[str, float | None]
POLICIES = "terms of use|privacy policy|cookie policy|uses cookies|use of cookies|use cookies"
words_of = re.compile(f"[^{BLANK}]+").findall
unspaced_letters = re.compile(f"[{UNSPACED}]").findall
has_letter = re.compile(f"[{LETTER}]").search
has_letter_or_digit = re.compile(f"[{ALNUM}]").search
ends_sentence = re.compile(f"[{STOP}][)\"'»’”]*$").search
is_stop = re.compile(f"[{STOP}]").match


def share(part: int, whole: int) -> float:
    return part / whole if whole else 0


def stripped_lines(text: str) -> list[str]:
    return [line.strip(WHITE_SPACE) for line in re.split(r"\r\n?|\n", text)]


def is_unspaced(text: str) -> bool:
    return len(unspaced_letters(text)) > len(words_of(text))


def word_total(text: str, unspaced: bool) -> int:
    return max(len(words_of(text)), int(sum(map(weight, unspaced_letters(text)))) * unspaced)


def later_copies(items: Sequence[str]) -> list[str]:
    return [item for item, count in Counter(items).items() for _ in range(count - 1)]


def in_top_gram(words: Sequence[str], n: int) -> int:
    grams = Counter(" ".join(words[at : at + n]) for at in range(len(words) - n + 1))
    return sum(len(gram) * count for gram, count in grams.most_common(1) if count > 1)


def in_repeated_grams(words: Sequence[str], n: int) -> int:
    seen, at, total = set(), 0, 0
    while len(gram := tuple(words[at : at + n])) == n:
        total += sum(map(len, gram)) * (gram in seen)
        at += n if gram in seen else 1
        seen.add(gram)
    return total


def gopher(text: str, stop_words: Collection[str]) -> Measures:
    unspaced, words, size = is_unspaced(text), words_of(text), len(text.replace("\r\n", "\n"))
    counted, total = list(filter(has_letter_or_digit, words)), word_total(text, unspaced)
    lines = list(filter(None, stripped_lines(text)))
    paragraphs = re.findall(r".+(?:\n.+)*", "\n".join(stripped_lines(text)))
    measures: Measures = {
        "words": total if unspaced else len(counted),
        "mean_word_length": None if unspaced else share(sum(map(len, counted)), len(counted)),
        "hashes_per_word": share(text.count("#"), total),
        "ellipses_per_word": share(text.count("...") + text.count("…"), total),
        "bullet_lines": share(sum(line.startswith(("-", "•")) for line in lines), len(lines)),
        "ellipsis_lines": share(sum(line.endswith(("...", "…")) for line in lines), len(lines)),
        "letter_words": None if unspaced else share(len(list(filter(has_letter, words))), len(words)),
        "stop_words": None if unspaced else len(set(stop_words) & set(words)),
    }
    for name, items in ("paragraph", paragraphs), ("line", lines):
        measures[f"repeated_{name}s"] = share(len(later_copies(items)), len(items))
        measures[f"repeated_{name}_characters"] = share(sum(map(len, later_copies(items))), size)
    measures |= {f"top_{n}gram": share(in_top_gram(words, n), size) for n in range(2, 5)}
    return measures | {f"repeated_{n}grams": share(in_repeated_grams(words, n), size) for n in range(5, 11)}


def c4(
    text: str, *, min_line_words: int, max_word_length: int, require_end_mark: bool
) -> tuple[str, Measures]:
    unspaced, kept, lorem_ipsum, curly_brackets = is_unspaced(text), [], 0, 0
    lines = list(filter(None, stripped_lines(text)))
    for line in lines:
        words = words_of(line)
        if not unspaced and (len(words) < min_line_words or max(map(len, words)) > max_word_length):
            continue
        line = re.sub(r"\[([0-9]*|edit|citation needed)\]", "", line).strip(WHITE_SPACE)
        has_end_mark = line and (is_stop(line[-1]) or line[-1] in "\"'»’”") and not line.endswith("...")
        if not line or (require_end_mark and not unspaced and not has_end_mark):
            continue
        lorem_ipsum += bool(re.search("(?ai)lorem ipsum", line))
        if not re.search("(?ai)javascript", line):
            curly_brackets += "{" in line
            if not re.search(f"(?ai){POLICIES}", line):
                kept.append(line)
    sentences = len(kept) + sum(bool(ends_sentence(word)) for line in kept for word in words_of(line)[:-1])
    return "\n".join(kept), {
        "lorem_ipsum": lorem_ipsum,
        "curly_brackets": curly_brackets,
        "sentences": None if unspaced and kept else sentences,
        "removed_lines": len(lines) - len(kept),
    }


def fineweb(cleaned: str, unspaced: bool, short_line_length: int) -> Measures:
    lines = cleaned.split("\n") if cleaned else []
    punctuated = sum(bool(is_stop(line[-1])) for line in lines)
    short = sum(len(line) <= short_line_length for line in lines)
    return {
        "punctuated_lines": None if unspaced else share(punctuated, len(lines)),
        "short_lines": None if unspaced else share(short, len(lines)),
        "repeated_kept_characters": share(sum(map(len, later_copies(lines))), sum(map(len, lines))),
        "newlines_per_word": share(cleaned.count("\n"), word_total(cleaned, unspaced)),
    }
