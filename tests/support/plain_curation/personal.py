"""Redaction, by regular expressions that may take quadratic time."""

import re
from ipaddress import ip_address, ip_network

from .characters import ALNUM, ALONE, LETTER

_NAME, _LETTER = f"(?:(?![{ALONE}])[{ALNUM}])", f"(?:(?![{ALONE}])[{LETTER}])"
_WORD = f"(?:{_NAME}|_)"
_EMAIL = re.compile(
    rf"{_WORD}(?:{_WORD}|[%+'-]|\.(?![.@]))*@"
    rf"(?>(?:(?:{_NAME}|-)+\.)+(?:{_LETTER}{{2,}}|(?![a-zA-Z]){_LETTER})(?!{_NAME}))"
    r"(?ai:(?<!\.png|\.jpg|\.gif|\.svg)(?<!\.jpeg|\.webp))"
)
_START, _END = rf"(?<!{_WORD})(?<![0-9]\.)", rf"(?!{_WORD}|\.[0-9])"
_PHONE_END = rf"(?:{_END}|(?=x[0-9]))(?!-[0-9])"
_BYTE, _GROUP = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])", "[0-9a-fA-F]{1,4}"
_IPV4 = re.compile(rf"{_BYTE}(?:\.{_BYTE}){{3}}{_END}")
_IPV6 = re.compile(
    rf"(?<![0-9a-fA-F]:)(?!(?i:2001:0?db8:))[23][0-9a-fA-F]{{3}}(?>(?::{_GROUP})*(?:::{_GROUP}(?::{_GROUP})*)?){_END}"
)
_SPECIAL = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 192.0.2.0/24
    192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3
"""
_BEFORE_VERSION = re.compile(
    r"(?:[a-z][/-]|[=<>~]=|(?:version|(?<![a-z])(?:v|ver|versions|release|build|firmware|rev|revision|section))"
    r"[ :=\"'(.,`>]{0,5})\Z",
    re.ASCII | re.IGNORECASE,
)
_LIKE_VERSION = re.compile(r"[0-9]\.(?:0\.[0-9]|[0-9]\.0)\.|(?:[0-9]+\.){3}[0-9]+[-+][a-zA-Z]")
_AFTER_VERSION = re.compile(r"(?:[^a-z](?:to|and|or))?[ :=\"'(.,`>]{0,5}", re.ASCII | re.IGNORECASE)
PHONE_SHAPES = (
    "(###) ###_####|(###)###_####|(###)-###-####|###-###-####|###.###.####|N## N## ####|N## ###-####|"
    "1_###_###_####|1 (###) ###_####|0Z# #### ####|0Z## ### ####|0Z### ######|0Z### ### ###|"
    "(0Z#) #### ####|(0Z) #### ####|0Z#-####-####|0Z-####-####"
)
_SHAPE_PARTS = {"#": "[0-9]", "N": "[2-9]", "Z": "[1-9]", "_": "[ .-]", ".": r"\.", "(": r"\(", ")": r"\)"}
_NATIONAL = re.compile(
    rf"(?<![0-9]-)(?!(?<=[0-9] )... )(?:{PHONE_SHAPES.translate(str.maketrans(_SHAPE_PARTS))}){_PHONE_END}"
)
_INTERNATIONAL = re.compile(r"(?!\+[0-9]+\.[0-9]+\Z)\+[1-9][0-9]*(?:[ .-]?(?:\([0-9]+\)|[0-9]))*(?<=[0-9])")
_CANDIDATE, _IS_PHONE_END = re.compile(f"{_START}[0-9+(]"), re.compile(_PHONE_END)


def _is_public(address: str) -> bool:
    special = any(ip_address(address) in ip_network(network) for network in _SPECIAL.split())
    return not special and not address.endswith(".0.0")


def _phone_end(text: str, at: int) -> int:
    if found := _NATIONAL.match(text, at):
        return 0 if text[at + 3] == " " and re.match(" [0-9]{3}", text[found.end() :]) else found.end()
    sizes = (11,) if text.startswith("+1", at) else range(10, 16)
    for end in range(min(at + 64, len(text)), at, -1):
        fits = len(re.findall("[0-9]", text[at:end])) in sizes and _INTERNATIONAL.fullmatch(text, at, end)
        if fits and _IS_PHONE_END.match(text, end):
            return end
    return 0


def redact(text: str) -> str:
    text = _EMAIL.sub("[EMAIL]", text)
    out, copied, last_version = "", 0, None
    for at in (found.start() for found in _CANDIDATE.finditer(text)):
        if at < copied:
            continue
        end = 0
        if found := _IPV4.match(text, at):
            listed = last_version and last_version <= at and _AFTER_VERSION.fullmatch(text, last_version, at)
            if listed or _BEFORE_VERSION.search(text[:at]) or _LIKE_VERSION.match(text, at):
                last_version = found.end()
            elif _is_public(found[0]):
                end = found.end()
        elif found := _IPV6.match(text, at):
            groups = len(re.findall(_GROUP, found[0]))
            whole = not re.match(":[0-9a-fA-F]", text[found.end() :])
            end = found.end() if whole and (3 <= groups < 8 if "::" in found[0] else groups == 8) else 0
        marker, end = ("[IP]", end) if end else ("[PHONE]", _phone_end(text, at))
        if end:
            out, copied = out + text[copied:at] + marker, end
    return out + text[copied:]
