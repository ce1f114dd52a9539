"""How many of phonenumbers' example numbers `redact` finds, and what it replaces in Python's own library."""

import argparse
import platform
import re
import sysconfig
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import phonenumbers
from phonenumbers import PhoneNumberFormat, PhoneNumberType

import flakemill

FORMS = [
    ("international", PhoneNumberFormat.INTERNATIONAL, "We are {} in the book."),
    ("E.164", PhoneNumberFormat.E164, "We are {} in the book."),
    ("national, after Tel.", PhoneNumberFormat.NATIONAL, "Tel. {} in the book."),
    ("national, alone", PhoneNumberFormat.NATIONAL, "We are {} in the book."),
]
LEFT_OUT = {"site-packages", "test", "tests", "idle_test"}


def redacted(texts: list[str]) -> list[str]:
    return [record["text"] for record in flakemill.redact({"text": text} for text in texts)]


def example_numbers() -> Iterator[phonenumbers.PhoneNumber]:
    """A landline and a mobile number of every region."""
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        for kind in PhoneNumberType.FIXED_LINE, PhoneNumberType.MOBILE:
            if number := phonenumbers.example_number_for_type(region, kind):
                yield number


def recall(form: int, frame: str) -> tuple[int, int]:
    """A number counts as found only if all of it is replaced."""
    texts = [frame.format(phonenumbers.format_number(number, form)) for number in example_numbers()]
    return redacted(texts).count(frame.format("[PHONE]")), len(texts)


def library_lines() -> list[str]:
    root = Path(sysconfig.get_path("stdlib"))
    files = sorted(file for file in root.rglob("*.py") if LEFT_OUT.isdisjoint(file.relative_to(root).parts))
    return [line for file in files for line in file.read_text(encoding="utf-8").splitlines()]


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench redaction", description=__doc__)
    parser.add_argument("--lines", action="store_true", help="print the library's lines that change")
    options = parser.parse_args(arguments)
    print(f"phonenumbers {phonenumbers.__version__}")
    for name, form, frame in FORMS:
        found, count = recall(form, frame)
        print(f"  {name:22} {found} of {count} ({found / count:.1%})")

    lines = library_lines()
    print(f"Python {platform.python_version()}: {len(lines):,} lines")
    hits: Counter[str] = Counter()
    for line, new in zip(lines, redacted(lines), strict=True):
        if new != line:
            markers = re.findall(r"\[(EMAIL|IP|PHONE|CARD|IBAN)\]", new)
            hits.update(markers)
            if options.lines:
                print(f"  {markers[0]:6} {line.strip()}")
    print("  " + ", ".join(f"{marker}: {count}" for marker, count in hits.most_common()))
    return 0
