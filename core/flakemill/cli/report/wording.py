"""Phrases that the terminal and the page share."""

import json
from typing import Any

from flakemill._sequences import counted, first_of
from flakemill.cli.report.summary import size

Pin = dict[str, Any]

_VERSIONS = {"rev": "revision", "hash": "hash"}
_FROZEN = {False: "yes; this tells how its bytes were first made", True: "yes, but its inputs have changed"}
_MAIN_TOOLS = (
    "python",
    "compiler",
    "cython",
    "numpy",
    "pyarrow",
    "pandas",
    "datasets",
    "tokenizers",
    "torch",
)


def source_name(pin: Pin) -> str:
    match pin.get("form"):
        case "local":
            return str(pin.get("path") or pin.get("file") or "local files")
        case "url":
            return str(pin.get("url"))
        case "location":  # which a manifest does not record
            return str(pin.get("location") or "files outside Git")
        case "from":
            return f"the dataset {pin.get('name') or pin.get('from')}"
    return f"hf://{pin.get('repoType')}s/{pin.get('repo')}"


def origin(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """Where the data came from and how it was made, as labels and values."""
    pin, configuration = facts["source"] or {}, facts["configuration"]
    variables = [name if value is None else f"{name}={value}" for name, value in facts["env"].items()]
    rows = [
        ("Source", source_name(pin) if pin else "none" if facts["prepared"] else "not recorded: no manifest"),
        ("Revision", pin.get("rev")),
        ("Selected", ", ".join(pin.get("include") or [])),
        ("Source hash", pin.get("hash")),
        ("Pinned", pin.get("files") and f"{counted(len(pin['files']), 'file')}, each by its hash"),
        ("Reads", ", ".join(name for name in facts["uses"] if name != pin.get("name"))),
        ("Frozen", facts["frozen"] and _FROZEN[facts["frozen"]["stale"]]),
        ("Shards", facts["shards"] and f"{len(facts['shards']):,}"),
        ("Scripts", _hashed_files(list(facts["scripts"].items()))),
        ("Modules", _hashed_files([file for folder in facts["pythonPath"] for file in folder.items()])),
        ("Commands", (facts["commands"] or "").strip()),
        ("Variables", "\n".join(variables)),
        ("Configuration", configuration is not None and json.dumps(configuration, ensure_ascii=False)),
        ("GPU", facts["gpu"]),
        ("Toolchain", facts["toolchain"] and _toolchain(**facts["toolchain"])),
        *_upstream_sources(facts),
    ]
    return [(label, str(value)) for label, value in rows if value]


def _upstream_sources(facts: dict[str, Any]) -> list[tuple[str, str]]:
    """The pinned sources of the datasets that led here, in full."""
    pins = {name: entry.get("source") or {} for name, entry in facts["upstream"].items()}
    return [
        (f"Source of {name}", "\n".join([source_name(pin), *versions]))
        for name, pin in pins.items()
        if (versions := [f"{label} {pin[key]}" for key, label in _VERSIONS.items() if pin.get(key)])
    ]


def _hashed_files(files: list[tuple[str, str]]) -> str:
    return "\n".join(first_of([f"{name} ({digest[:12]})" for name, digest in files], 8))


def _toolchain(name: str, versions: dict[str, str]) -> str:
    """With the tools that most often decide a result's bytes."""
    main = [f"{tool} {versions[tool]}" for tool in _MAIN_TOOLS if tool in versions]
    main += [f"and {more} more in --json"] if (more := len(versions) - len(main)) else []
    return "\n".join([name, *main])


def totals(counts: dict[str, int]) -> str:
    return ", ".join(counted(counts[key], key[:-1]) for key in ("rows", "tokens") if key in counts)


def files(facts: dict[str, Any], most: int) -> list[list[str]]:
    """Each one's name, size and counts."""
    counts, every = facts["counts"], list(facts["files"].items())
    rows = [(name, entry["size"], entry) for name, entry in every[:most]]
    if rest := every[most:]:
        rows.append((f"and {len(rest):,} more", sum(entry["size"] for _, entry in rest), {}))
    if len(every) != 1:
        rows.append((f"in all, {counted(len(every), 'file')}", counts["bytes"], counts))
    return [[name, size(count), totals(entry)] for name, count, entry in rows]


def tokenizers(facts: dict[str, Any]) -> list[str]:
    return [
        f"{it['class']} of {counted(it['vocab_size'], 'token')}, fingerprint {it['fingerprint'][:12]}"
        for it in facts["tokenizers"]
    ]
