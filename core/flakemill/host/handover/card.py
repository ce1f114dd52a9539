"""The dataset card of an export. What comes from the data or the flake goes in as text, never as markup."""

import html
import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import DatasetCardData

from flakemill._sequences import first_of
from flakemill.builder.gathered_card import configs
from flakemill.formats.tables import Table
from flakemill.host import output
from flakemill.host.handover.origin import ExportOrigin
from flakemill.host.handover.pieces import Piece
from flakemill.host.handover.subsets import DEFAULT
from flakemill.results.history import steps_in_order

_LISTED = 40
# The Hub refuses a card whose `license` it does not know.
_KNOWN_LICENSES = re.compile(
    r"apache-2\.0|mit|bsd|bsd-[23]-clause|isc|unlicense|mpl-2\.0|gpl|gpl-[23]\.0|lgpl-(2\.1|3\.0)|agpl-3\.0|gfdl"
    r"|cc|cc0-1\.0|cc-by-(2\.0|2\.5|3\.0|4\.0)|cc-by-(sa|nc-nd)-[34]\.0|cc-by-nc(-sa)?-[234]\.0|cc-by-nd-4\.0"
    r"|odc-by|odbl|pddl|c-uda|cdla-sharing-1\.0|cdla-permissive-[12]\.0|openrail|unknown|other"
)
# An underscore inside a word does nothing, and a full stop starts a list only after a leading number.
_MARKUP = re.compile(r"[\\`*\[\]|~$#]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|^[-+=]|(?<=\d)[.)](?= |$)")


def render(
    origin: ExportOrigin, folder: Path, tables: Sequence[Table], others: Sequence[str], *, is_listing: bool
) -> str:
    subsets: dict[str, list[Table]] = {}
    for table in tables:
        subsets.setdefault(table.config or DEFAULT, []).append(table)
    blocks = [
        f"---\n{_metadata(origin, folder, subsets)}\n---",
        f"# {_text(origin.manifest.dataset)}",
        *_about(origin.about),
        *_contents(folder, {} if is_listing else subsets, others),
        *_sources(origin),
        *_steps(origin),
        *_checks(origin),
        *_rebuilding(origin),
    ]
    return "\n\n".join(blocks) + "\n"


def _text(value: object) -> str:
    """One line in which Markdown, HTML and mathematics have no effect."""
    line = output.printable(" ".join(str(value).split()))
    return _MARKUP.sub(r"\\\g<0>", html.escape(line, quote=False))


def _fenced(text: str, language: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{output.printable(text.strip())}\n{fence}"


def _table(heads: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    cells = [[f"{cell:,}" if isinstance(cell, int) else _text(cell) for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [heads, ["---"] * len(heads), *cells])


def _metadata(origin: ExportOrigin, folder: Path, subsets: Mapping[str, list[Table]]) -> str:
    """It names no features, since `datasets` takes those from the files."""
    fields: dict[str, Any] = {"pretty_name": origin.manifest.dataset, "tags": ["flakemill"]}
    if license := (origin.about.get("license") or "").strip().lower():
        slug = re.sub(r"[^a-z0-9.]+", "-", license).strip("-.") or "other"
        fields |= (
            {"license": slug}
            if _KNOWN_LICENSES.fullmatch(slug)
            else {"license": "other", "license_name": slug}
        )

    def sizes(table: Table) -> dict[str, Any]:
        """`datasets` refuses a split that has another number of rows."""
        size = sum((folder / name).stat().st_size for name in table.files)
        return {"name": table.split, "num_bytes": size, "num_examples": table.rows}

    tables = [table for splits in subsets.values() for table in splits]
    fields["configs"] = configs(tables, [table.split for table in tables])
    fields["dataset_info"] = [
        {"config_name": name, "splits": list(map(sizes, it))} for name, it in subsets.items()
    ]
    return DatasetCardData(**fields).to_yaml()


def _about(about: Mapping[str, Any]) -> Iterator[str]:
    yield from map(_text, filter(str.strip, re.split(r"\n\s*\n", about.get("description") or "")))
    yield f"Licence: {_text(about.get('license') or 'not stated')}"


def _contents(folder: Path, subsets: Mapping[str, list[Table]], others: Sequence[str]) -> Iterator[str]:
    yield "## Contents"
    if not subsets:
        yield "The data is in the files below. The one table only lists them."
    for name, splits in subsets.items():
        if list(subsets) != [DEFAULT]:
            yield f"### {_text(name)}"
        yield _table(["Split", "Rows"], [(table.split, table.rows) for table in splits])
        schema = Piece(name, folder / splits[0].files[0]).schema
        yield _table(["Column", "Type"], [(column.name, column.type) for column in schema])
    if others:
        yield _table(["Other file" if subsets else "File"], ([it] for it in first_of(others, _LISTED)))
    if any(name.endswith(".idx") for name in others):
        yield "Each pair of `.bin` and `.idx` holds token ids, as one of Megatron's indexed datasets."


def _sources(origin: ExportOrigin) -> Iterator[str]:
    if origin.sources:
        yield "## Sources"
    for name, source in origin.sources.items():
        pin = {key: value for key, value in source["pin"].items() if value}
        if len(pin.get("files", ())) > _LISTED:
            pin["files"] = f"{len(pin['files']):,} files, which .flakemill.json lists with their hashes"
        yield f"### {_text(name)}"
        yield from _about(source if name != origin.manifest.dataset else {"license": source.get("license")})
        yield _fenced(json.dumps(pin, indent=2, ensure_ascii=False, sort_keys=True), "json")


def _steps(origin: ExportOrigin) -> Iterator[str]:
    steps = {name: it for name, it in steps_in_order(origin.manifest).items() if it.content or it.commands}
    if steps:
        yield "## How it was made"
    for name, step in steps.items():
        yield f"### {_text(name)}"
        totals = " and ".join(f"{count:,} {unit}" for unit, count in step.counts.items())
        sentences = [
            step.uses and f"It reads {', '.join(map(_text, step.uses))}.",
            totals and f"Its result has {totals}.",
            step.env and f"It sets {', '.join(map(_text, step.env))}, to values that are not shared.",
            step.sandboxed is False and "It was built without the sandbox, so it may have read anything.",
        ]
        if any(sentences):
            yield " ".join(str(sentence) for sentence in sentences if sentence)
        if step.commands is not None:
            yield _fenced(step.commands, "sh")
        if step.configuration is not None:
            yield _fenced(json.dumps(step.configuration, ensure_ascii=False, sort_keys=True), "json")
        if step.cleaning:
            yield _table(
                ["Operation", "In", "Out", "Dropped"],
                [
                    (
                        entry["operation"],
                        entry["in"],
                        entry["out"],
                        ", ".join(f"{n:,} {why}" for why, n in entry["dropped"].items()),
                    )
                    for entry in step.cleaning
                ],
            )


def _checks(origin: ExportOrigin) -> Iterator[str]:
    if rows := [(name, *check) for name, passed in origin.checks.items() for check in passed]:
        yield "## Checks that passed"
        yield _table(["Dataset", "Check", "Finding"], rows)


def _rebuilding(origin: ExportOrigin) -> Iterator[str]:
    yield "## Checking and rebuilding"
    yield "`flakemill verify FOLDER` checks a copy of this dataset against the hashes in `.flakemill.json`."
    version = origin.manifest.flakemill
    tool = f"flakemill {_text(version)}" if version else "flakemill"
    if origin.is_dirty or not origin.commit:
        state = "had changes that were not committed" if origin.commit else "had no Git commit"
        yield f"It was built with {tool}, in a project that {state}. These commands may give other data."
    else:
        yield f"It was built with {tool}. To build it again, run this in a clone of its project."
    options = ["--toolchain", origin.toolchain]
    options += [word for name in origin.replaced for word in ("--src", f"{name}=PATH")]
    commands = [
        *([["git", "checkout", origin.commit]] if origin.commit else []),
        ["flakemill", "build", origin.manifest.dataset, *options],
        ["flakemill", "export", origin.manifest.dataset, "export", *options],
    ]
    yield _fenced("\n".join(map(shlex.join, commands)), "sh")
