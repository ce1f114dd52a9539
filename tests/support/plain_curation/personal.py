"""Redaction, by regular expressions that may take quadratic time."""

import re
from collections.abc import Callable, Iterator
from ipaddress import ip_address, ip_network

from flakemill.curation._native import hints

from . import phones
from .characters import ALNUM, ALONE, LETTER
from .details import DASH, END, START, is_one_of

Found = Iterator[tuple[int, int, str]]

_NAME, _LETTER = f"(?:(?![{ALONE}])[{ALNUM}])", f"(?:(?![{ALONE}])[{LETTER}])"
_LATIN = f"(?:(?=[\0-\u024f]){_LETTER})"
_OTHER, _DIGIT = f"(?:(?!{_LATIN}){_LETTER})", f"(?:(?!{_LETTER}){_NAME})"
# Once a part has had a Latin letter, a letter of another script ends it. The mailbox is read backwards.
_SIGN = rf"(?:{_DIGIT}|[_%+'-]|(?<![.@])\.)"
_MAILBOX = re.compile(rf"@(?>(?:{_OTHER}|{_SIGN})*(?:{_LATIN}|{_SIGN})*)")
_LABEL = f"(?>(?={_NAME}|-)(?:{_OTHER}|{_DIGIT}|-)*(?:{_LATIN}|{_DIGIT}|-)*)"
_DOMAIN = re.compile(
    rf"((?:{_LABEL}\.)+)(?![a-zA-Z](?!{_LATIN}))(?={_LETTER})((?>{_OTHER}*{_LATIN}*))(?!{_DIGIT})"
)
_NAME_START = re.compile(f"{_NAME}|_")
_COPIER = re.compile(rf"(?i)[^a-z](?:{'|'.join(hints.COPIERS.split())}) [^\0\n]*\Z".encode())
_PATH = re.compile(r":(?:[\w.-]*+[/~]|[\w.-]*+(?<=\.git))", re.ASCII | re.IGNORECASE)
_BYTE, _GROUP = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])", "[0-9a-fA-F]{1,4}"
_IPV4 = re.compile(rf"{_BYTE}(?:\.{_BYTE}){{3}}{END}")
_IPV6 = re.compile(
    rf"(?<![0-9a-fA-F]:)(?!(?i:2001:0?db8:))[23][0-9a-fA-F]{{3}}(?>(?::{_GROUP})*(?:::{_GROUP}(?::{_GROUP})*)?){END}"
)
_SPECIAL = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
    192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
"""
_BEFORE_VERSION = re.compile(
    rf"(?:[a-z][/-]|[=<>~]=|(?:version|(?<![a-z])(?:{'|'.join(hints.BEFORE_VERSIONS.split())}))"
    r"[ :=\"'(.,`>]{0,5})\Z",
    re.ASCII | re.IGNORECASE,
)
_LIKE_VERSION = re.compile(
    r"[0-9]\.(?:0\.[0-9]|[0-9]\.0)\.|(?:[0-9]+\.){3}[0-9]+(?ai:[-+][a-z]| or (?:later|newer|higher))"
)
_AFTER_VERSION = re.compile(r"(?:[^a-z](?:to|and|or))?[ :=\"'(.,`>]{0,5}", re.ASCII | re.IGNORECASE)
_CARDS = [
    re.compile(
        re.sub("#([0-9]+)", r"[0-9]{\1}", shape).replace("_", f"([ {DASH}])", 1).replace("_", r"\1") + END
    )
    for shape in ("#4_#4_#4_#4_#3", "#4_#4_#4_#4", "#4_#6_#5", "#4_#6_#4", "#14", "#15", "#16", "(?=6)#19")
]
_ISSUED = re.compile(
    "3[0689].{12}|3[47].{13}|(?:2[2-6]..|27[01].|2720|3[05689]..|[456]...).{12}|(?:4.|62).{17}"
)
_IBAN_LENGTHS = {entry[:2]: int(entry[2:]) for entry in hints.IBAN_LENGTHS.split()}
_CANDIDATE = re.compile(f"{START}(?:[0-9+(]|[a-zA-Z]{{2}}(?=[0-9]{{2}}))")


def _is_login(before: str, mailbox: str, after: str) -> bool:
    command = re.search(r"([a-zA-Z]*) \Z", before)
    return bool(
        (command and is_one_of(command[1], hints.LOGINS))
        or re.search(r"(?ai)(?<!mailto)://\Z", before)
        or _PATH.match(after)
        or (after.startswith(":") and _COPIER.search((b"\0" + before.encode())[-100:]))
        or re.search(r"(?ai)\.git\Z", before + mailbox)
        or is_one_of(mailbox, hints.ACCOUNTS)
    )


def _is_code(host: str, ending: str, after: str) -> bool:
    if is_one_of(host.partition(".")[0], hints.OBJECTS) or is_one_of(ending, hints.OTHER_ENDINGS):
        return True
    if is_one_of(ending, hints.COMMON_ENDINGS):
        return False
    goes_on, host_size = after.startswith(("(", "[", "_")), len(host.encode())
    if len(ending.encode()) > 2:
        return goes_on or host_size <= 2
    return (goes_on and host_size == 1) or bool(re.match("[a-z][A-Z]", ending))


def _emails(text: str) -> Found:
    floor = 0
    for sign in (found.start() for found in re.finditer("@", text)):
        backwards = _MAILBOX.match(text[floor : sign + 1][::-1])
        first = backwards and _NAME_START.search(text, sign + 1 - backwards.end(), sign)
        if first and (domain := _DOMAIN.match(text, sign + 1)):
            start, after = first.start(), text[domain.end() :]
            if _is_login(text[:start], text[start:sign], after) or _is_code(domain[1][:-1], domain[2], after):
                continue
            floor = domain.end()
            yield start, floor, "[EMAIL]"


def _is_public(address: str) -> bool:
    special = any(ip_address(address) in ip_network(network) for network in _SPECIAL.split())
    return not special and not address.endswith(".0.0")


def _ipv6_end(text: str, at: int) -> int:
    if not (found := _IPV6.match(text, at)) or re.match(":[0-9a-fA-F]", text[found.end() :]):
        return 0
    groups = len(re.findall(_GROUP, found[0]))
    return found.end() if (3 <= groups < 8 if "::" in found[0] else groups == 8) else 0


def _card_end(text: str, at: int) -> int:
    for found in filter(None, (shape.match(text, at) for shape in _CARDS)):
        digits = re.sub("[^0-9]", "", found[0])
        doubled = "".join(str(int(digit) << place % 2) for place, digit in enumerate(reversed(digits)))
        if _ISSUED.fullmatch(digits) and sum(map(int, doubled)) % 10 == 0:
            return found.end()
    return 0


def _iban_end(text: str, at: int) -> int:
    length = _IBAN_LENGTHS.get(text[at : at + 2].upper())
    found = length and re.match(f"(....)((?:[ {DASH}]?[a-zA-Z0-9]){{{length - 4}}}){END}", text[at:])
    if not found:
        return 0
    number = "".join(str(int(one, 36)) for one in found[2] + found[1] if one.isalnum())
    return at + found.end() if int(number) % 97 == 1 else 0


def _numbers(text: str) -> Found:
    passed, last_version = 0, 0
    last_phone: int | None = None
    for at in (found.start() for found in _CANDIDATE.finditer(text)):
        end, marker = 0, "[IP]"
        if at < passed:
            continue
        if text[at].isalpha():
            end, marker = _iban_end(text, at), "[IBAN]"
        elif found := _IPV4.match(text, at):
            listed = last_version and last_version <= at and _AFTER_VERSION.fullmatch(text, last_version, at)
            if listed or _BEFORE_VERSION.search(text[:at]) or _LIKE_VERSION.match(text, at):
                last_version = found.end()
            elif _is_public(found[0]):
                end = found.end()
        elif not (end := _ipv6_end(text, at)):
            end, marker = _card_end(text, at), "[CARD]"
            if not end:
                cue = phones.cue_before(text, at, last_phone)
                end, marker = phones.phone_end(text, at, cue), "[PHONE]"
                last_phone = end if end and cue else last_phone
        if end:
            passed = end
            yield at, end, marker


def _replace(text: str, find: Callable[[str], Found]) -> str:
    """`find` sees the plain form of the text."""
    ends = [0, *(at + 1 for at, one in enumerate(text) if hints.PLAIN_FORMS.get(ord(one), one))]
    for start, end, marker in reversed(list(find(text.translate(hints.PLAIN_FORMS)))):
        text = text[: ends[start]] + marker + text[ends[end] :]
    return text


def redact(text: str) -> str:
    return _replace(_replace(text, _emails), _numbers)
