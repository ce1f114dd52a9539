"""Printing what `differences.compare` found."""

import json
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from flakemill._sequences import counted, first_of, listed, shared_length
from flakemill.cli.report.summary import size
from flakemill.host import output
from flakemill.host.inspection import value_text
from flakemill.host.inspection.keyed import CHANGES
from flakemill.host.output import one_line

_FIELDS = 100
_LISTED = 20
_SIGNS = {"a": ("-", "red"), "b": ("+", "green")}


def print_differences(found: dict[str, Any], labels: tuple[str, str] = ("a", "b")) -> None:
    for line in _lines(found, {"a": one_line(labels[0]), "b": one_line(labels[1])}):
        output.stdout.print(line)


def _lines(found: dict[str, Any], labels: dict[str, str]) -> Iterator[Text | str]:
    files = found["files"]
    if found["same"]:
        yield f"No difference in {counted(found['identical_files'], 'file')}."
    elif not files:
        yield "The two cannot be called equal, as not all of their files are whole."
    else:
        for side, (sign, colour) in _SIGNS.items():
            yield Text(f"{sign} {labels[side]}", colour)
        yield ""
        yield from _counts(found["counts"]["a"], found["counts"]["b"])
    if files and "by_key" in found:
        yield from _by_key(found["by_key"])
    for file in files[:_LISTED]:
        yield ""
        yield from _file(file, labels)
    if len(files) > _LISTED:
        yield f"\nand {counted(len(files) - _LISTED, 'more file')}; --json lists them all"
    if files and found["identical_files"]:
        yield f"\nThe same in both: {counted(found['identical_files'], 'file')}."
    for side, unreadable in found["unreadable"].items():
        if names := one_line(listed(unreadable, 3)):
            yield f"\n{labels[side]} has files that are missing or cannot be read: {names}"
            yield "  If it is a copy with links into a Nix store, make it with `flakemill build --out`."
        if damaged := sorted(set(found["damaged"][side]) - set(unreadable)):
            yield f"\n{labels[side]} does not match its own manifest: {one_line(listed(damaged, 3))}"
    if changes := found["manifest"]:
        yield Text("\nHow they were made", "bold")
        yield from (f"  {line}" for line in first_of(list(map(_setting, changes)), _LISTED))


def _setting(change: dict[str, Any]) -> str:
    a, b = value_text.around_difference(_value(change["a"]), _value(change["b"]))
    return one_line(f"{change['field']}: {a} -> {b}")


def _value(value: object) -> str:
    if isinstance(value, str) and len(value) == 64 and set(value) <= set("0123456789abcdef"):
        return f"{value[:12]}…"
    return "none" if value is None else value_text.as_text(value).strip()


def _change(a: int | None, b: int | None) -> str:
    if a is None or b is None:
        return " -> ".join("none" if count is None else f"{count:,}" for count in (a, b))
    return f"{a:,}" if a == b else f"{a:,} -> {b:,} ({b - a:+,})"


def _counts(a: dict[str, int], b: dict[str, int]) -> Iterator[str]:
    for key in a | b:
        yield f"{key:8}{_change(a.get(key), b.get(key))}"


def _file(file: dict[str, Any], labels: dict[str, str]) -> Iterator[Text | str]:
    sizes = [size(file[side]["size"]) for side in "ab" if file[side]]
    what = "differs" if file["change"] == "changed" else f"is only in {labels['a' if file['a'] else 'b']}"
    yield Text.assemble((one_line(file["name"]), "bold"), f" {what} ({' -> '.join(dict.fromkeys(sizes))})")
    for vocabulary in file["vocabularies"]:
        yield from _vocabulary(vocabulary)
    for record in file["records"]:
        yield f"  {_place(record)}" + (f", only in {labels[record['only_in']]}" if record["only_in"] else "")
        yield from _fields(record["fields"])
    if file["more_records"]:
        yield "  and more"
    for note in file["notes"]:
        yield f"  {one_line(note)}"
    if first := file["bytes"]:
        yield f"  first at byte {first['offset']}" + (f", in line {first['line']}" if first["line"] else "")
        excerpts = [first[side] or "(the end of the file)" for side in "ab"]
        ends = "\n" if all(text.endswith("\n") for text in excerpts) else ""
        yield from _both("", *(text.removesuffix(ends) for text in excerpts))


def _by_key(found: dict[str, Any]) -> Iterator[Text | str]:
    counts = ", ".join(
        f"{found[change]:,} {change}" for change in CHANGES if found[change] or change != "moved"
    )
    yield Text(f"\nRecords by {one_line(', '.join(found['key']))}: {counts}", "bold")
    if not found["records"]:
        yield "  Both hold the same records, in another order or other bytes."
    if repeated := found["repeated_keys"]:
        yield f"  {repeated:,} records share their key with another. Equal ones were paired first."
    for change in CHANGES:
        shown = [record for record in found["records"] if record["change"] == change]
        for record in shown:
            places = [f"{one_line(at['file'])}, {_place(at)}" for side in "ab" if (at := record[side])]
            yield f"  {change} {one_line(', '.join(record['key']))} ({' -> '.join(dict.fromkeys(places))})"
            yield from _fields([field for field in record["fields"] if field["differs"]])
        if more := found[change] - len(shown):
            yield f"  and {more:,} more {change}; --records N lists more"


def _place(record: dict[str, Any]) -> str:
    place: str = record["unit"] + ("" if record["unit"] == "value" else f" {record['number']}")
    place += f" of {one_line(record['table'])}" if record["table"] else ""
    return place + (f", in line {record['line']}" if record["line"] not in (None, record["number"]) else "")


def _fields(fields: list[dict[str, Any]]) -> Iterator[Text]:
    if len(fields) > _FIELDS:
        fields = sorted(fields, key=lambda field: not field["differs"])
    for field in fields[:_FIELDS]:
        if field["differs"]:
            yield from _both(f"{one_line(field['name'])}: ", field["a"], field["b"])
        else:
            yield Text(f"      {one_line(field['name'])}: {one_line(field['a'])}", "dim")
    if more := len(fields[_FIELDS:]):
        yield Text(f"      and {counted(more, 'more field')}; --json lists them all", "dim")


def _vocabulary(found: dict[str, Any]) -> Iterator[Text | str]:
    place = f" of {one_line(found['table'])}" if found["table"] else ""
    yield (
        f"  vocabulary{place}: {_change(found['size']['a'], found['size']['b'])} tokens, "
        f"{found['renumbered']:,} with another id"
    )
    for side, (sign, colour) in _SIGNS.items():
        if count := (only := found[f"only_in_{side}"])["count"]:
            examples = " ".join(json.dumps(token, ensure_ascii=False) for token in only["examples"])
            more = " …" if count > len(only["examples"]) else ""
            yield Text(f"    {sign} {counted(count, 'token')}: {one_line(examples)}{more}", colour)
    if found["settings"]:
        yield f"      also differing: {one_line(', '.join(found['settings']))}"


def _both(label: str, a: str | None, b: str | None) -> Iterator[Text]:
    """A line for each side, with the stretch that differs in bold."""
    shown = {side: one_line(text) for side, text in (("a", a), ("b", b)) if text is not None}
    left, right = shown.get("a", shown.get("b", "")), shown.get("b", shown.get("a", ""))
    head = shared_length(left, right)
    tail = shared_length(left[head:][::-1], right[head:][::-1])
    for side, text in shown.items():
        sign, colour = _SIGNS[side]
        line = Text(f"    {sign} {label}{text}", colour)
        line.stylize("bold underline", len(line) - len(text) + head, len(line) - tail)
        yield line
