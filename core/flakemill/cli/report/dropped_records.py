"""Printing the records that a pipeline dropped. They are looked up as they are printed."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from itertools import chain, islice
from typing import Any

from rich.text import Text

from flakemill.host import output
from flakemill.host.inspection import value_text
from flakemill.host.inspection.dropped import Dropped
from flakemill.host.output import one_line

_FIELDS = 12


def print_dropped(dropped: Dropped) -> None:
    if not dropped.groups and not dropped.unaccounted:
        output.stdout.print("No record was dropped.")
    for place, group in enumerate(dropped.groups):
        title = f"{group.step}: {group.operation} dropped {group.count:,} as {group.reason}"
        output.stdout.print(Text("\n" * bool(place) + one_line(title), "bold"))
        for record in dropped.records(group):
            value = "" if record["value"] is None else f", with the value {record['value']}"
            lines = [f"  {_place(record, record['shard'])}{value}", *record_lines(record)]
            if other := record["other"]:
                lines += [f"    {other_record(record)}"]
                if not value_text.same(other["record"], record["record"]):
                    lines += [f"  {line}" for line in record_lines(other)]
            print("\n".join(map(one_line, lines)))
        if group.shown and group.count > group.shown:
            output.stdout.print(f"  and {group.count - group.shown:,} more")
    for place, (step, count) in enumerate(dropped.unaccounted.items(), len(dropped.groups)):
        title = f"{step}: {count:,} unaccounted for, which its script read and did not write"
        output.stdout.print(Text("\n" * bool(place) + one_line(title), "bold"))
        output.stdout.print("  Filter with keep() to see which they are.")


def other_record(drop: dict[str, Any]) -> str:
    """Where the copy lies that stayed, or the record that it matched."""
    return f"{'kept' if 'duplicate' in drop['reason'] else 'matches'}: {_place(drop['other'], None)}"


def _place(found: dict[str, Any], shard: str | None) -> str:
    if found["file"]:
        place = f"{found['file']}, {found['unit']} {found['line']}"
    else:
        place = f"record {found['line']} of those that a script made"
    return place + (f", id {found['id']}" if found["id"] else "") + (f", in shard {shard}" if shard else "")


def record_lines(found: dict[str, Any]) -> Iterator[str]:
    if "unreadable" in found:
        yield f"    {value_text.clipped(found['unreadable'])}"
    # Long values first, as the text matters more than the twelfth piece of metadata.
    fields = {name: value_text.as_text(value) for name, value in (found["record"] or {}).items()}
    shown = set(islice(sorted(fields, key=lambda name: -len(fields[name])), _FIELDS))
    yield from (f"    {name}: {value_text.clipped(text)}" for name, text in fields.items() if name in shown)


def print_dropped_as_json(dropped: Dropped) -> None:
    print(f'{{"counts": {json.dumps(list(map(asdict, dropped.groups)))},\n"records": ', end="")
    output.print_json_list(chain.from_iterable(map(dropped.records, dropped.groups)), value_text.for_json)
    print(f',\n"unaccounted": {json.dumps(dropped.unaccounted)},')
    print(f'"notes": {json.dumps(list(dropped.notes))}}}')
