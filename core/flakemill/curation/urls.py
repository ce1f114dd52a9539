"""`keep_url`."""

import re
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar
from urllib.parse import unquote

from flakemill.curation.lists import Lines, lines_of
from flakemill.curation.name_set import NameSet
from flakemill.curation.scanning import check_arguments
from flakemill.errors import InvalidValueError
from flakemill.records.accounts.counts import OperationCounts
from flakemill.records.stream import Judging, Stream, batches_of
from flakemill.records.verdicts import Verdicts

T = TypeVar("T")

# As browsers read it: a backslash is a slash, and a name and password may come before the host.
_URL = re.compile(
    r"(?:https?:[/\\]*|(?:[a-z][a-z0-9+.-]*:)?[/\\]{2,})?(?:[^/\\?#]*@)?"
    r"(?P<host>\[[^\]/]*\]|[^/\\?#:]*)[^/\\?#]*(?P<path>[^?#]*)(?P<query>[^#]*)",
    re.IGNORECASE,
)
_HOST = re.compile(r"[a-z0-9_.-]+|\[[0-9a-f:.]+\]")
_IN_DOMAINS = b"abcdefghijklmnopqrstuvwxyz0123456789_.-"
_HOSTS_FILE = re.compile(r"(?m)^(?:0\.0\.0\.0|127\.0\.0\.1|::1?)[ \t]+")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_WORD = re.compile(r"[^\W_]+")


def keep_url(records: Iterable[T], blocked: Any, key: str = "url", words: Any = ()) -> Stream[T]:
    """Yield the records whose URL is not `blocked`, and has none of the `words`.

    `blocked` holds domains, which stand for their subdomains too, and URLs of single pages. Either list may
    be texts, a file with one on each line, or such a file's records. The scheme, the port, a host's case and
    last dot, and the spelling of an international name make no difference.
    """
    check_arguments(records, key)
    listed = NameSet(map(_entries, lines_of(blocked, "blocked")))
    phrases = {
        _words(_COMMENT.sub("", line)) for lines in lines_of(words, "words") for line in lines.texts
    } - {()}
    if not listed and not phrases:
        raise InvalidValueError("blocked= is empty, so nothing would be removed. Check where it comes from.")
    lengths = set(map(len, phrases))

    def has_word(url: str) -> bool:
        own = _words(unquote(url))
        return any(own[at : at + length] in phrases for length in lengths for at in range(len(own)))

    def run(records: Iterable[T]) -> Judging:
        for batch in batches_of(records):
            verdicts, urls = Verdicts(batch), batch.texts(key)
            places = list(map(_place, urls))
            domains = {host: _domains(host) for host, _ in places}
            found = listed.among(
                [*(name for names in domains.values() for name in names), *(page for _, page in places)]
            )
            for row, (host, page) in enumerate(places):
                if not found.isdisjoint(domains[host]):
                    verdicts.drop(row, "blocked domain")
                elif page in found:
                    verdicts.drop(row, "blocked url")
                elif phrases and has_word(urls[row]):
                    verdicts.drop(row, "blocked word")
            yield verdicts

    return Stream(run, OperationCounts("keep_url"), records)


def _words(text: str) -> tuple[str, ...]:
    return tuple(_WORD.findall(text.casefold()))


def _domains(host: str) -> list[str]:
    """The host and each domain above it. A name has 127 labels at most."""
    labels = host.split(".")[-127:]
    return [".".join(labels[at:]) for at in range(len(labels))]


def _place(url: str) -> tuple[str, str]:
    """The host, and the page. The second always has a "/", which tells it from a domain."""
    parts = _URL.match(url.strip().strip("<>"))
    assert parts is not None  # every part may be empty
    host = _ascii_host(unquote(parts["host"]))
    page = f"{host.removeprefix('www.')}/{unquote(parts['path'].strip('/') + parts['query'].rstrip('?'))}"
    return host, page.replace("\n", "%0A")


def _ascii_host(host: str) -> str:
    """By the mapping that browsers use, in which "ß" stays and "。" is a dot."""
    if host.isascii():
        return host.lower().strip(".")
    import idna

    try:
        labels = idna.uts46_remap(host, std3_rules=False).strip(".").split(".")
    except UnicodeError:
        labels = host.lower().strip(".").split(".")
    # No label has over 63 characters, and Punycode takes quadratic time.
    return ".".join(it if it.isascii() else f"xn--{it[:64].encode('punycode').decode()}" for it in labels)


def _entries(lines: Lines) -> list[str]:
    """Each line as `_place` would give its domain or page. Plain domains take a faster way."""
    text = "\n".join(lines.texts).lower()
    if " " in text or "\t" in text:
        text = _HOSTS_FILE.sub("", text)
    names = [line.strip("*. \t") for line in text.split("\n")]
    if "".join(names).encode(errors="replace").translate(None, _IN_DOMAINS):
        return list(_entries_one_by_one(lines))
    return list(filter(None, names))


def _entries_one_by_one(lines: Lines) -> Iterator[str]:
    for number, line in enumerate(lines.texts):
        if _HOST.fullmatch(line):
            names = [line.strip(".")]
        elif prefix := _HOSTS_FILE.match(entry := _COMMENT.sub("", line).strip().lstrip("*")):
            names = [_entry(name, lines, number) for name in entry[prefix.end() :].split()]
        else:
            names = [_entry(entry, lines, number)] if entry else []
        yield from filter(None, names)


def _entry(text: str, lines: Lines, number: int) -> str:
    host, page = _place(text)
    if not _HOST.fullmatch(host):
        raise InvalidValueError(
            f"{lines.place(number)}: {text!r:.60} is neither a domain nor a URL. Give one on each line, "
            "and start a comment with #."
        )
    return host if page.endswith("/") else page
