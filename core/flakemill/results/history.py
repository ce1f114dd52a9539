"""The steps that led to a result.

A manifest does not repeat them. It names a small file in the store for each dataset that its step read: a
summary of that dataset's step, which names the summaries before it. Nix takes those names for references,
so the history stays in the store and goes to a binary cache with the result, and the earlier data need not.
"""

from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from flakemill.errors import FormatError
from flakemill.results.manifest import NAME, Manifest, Step, content_digest

# What a step copied of these from its inputs holds what `for_sharing` withholds.
PRIVATE_FILES = (NAME, ".flakemill.ledger")


class Summary(msgspec.Struct):
    upstream: dict[str, Step]
    earlier: list[str]


def summary_of(name: str, manifest: Manifest) -> Summary:
    """What the datasets after `name` tell of it."""
    step = Step(**{field: getattr(manifest, field) for field in Step.__struct_fields__})
    step = replace(step, source=brief_pin(step.source), content=content_digest(manifest.files))
    return Summary(manifest.upstream | {name: step}, manifest.earlier)


def brief_pin(pin: dict[str, object] | None) -> dict[str, object] | None:
    """A pin without its list of files, which is long."""
    return pin and {key: value for key, value in pin.items() if key not in ("files", "declared")}


def whole_manifest(folder: Path) -> Manifest:
    return with_history(Manifest.read(folder), folder)


def with_history(manifest: Manifest, folder: Path) -> Manifest:
    """With every step before it in `upstream`. What stays in `earlier` is not on this machine."""
    stores = folder.resolve().parent, Path("/nix/store")
    upstream, waiting, absent = dict(manifest.upstream), list(manifest.earlier), []
    seen = set(waiting)
    for name in waiting:
        path = next((path for store in stores if (path := store / Path(name).name).is_file()), None)
        if path is None:
            absent.append(name)
            continue
        try:
            summary = msgspec.json.decode(path.read_bytes(), type=Summary)
        except msgspec.DecodeError as error:
            raise FormatError(f"{path} is damaged: {error}. Mend it with nix-store --repair-path.") from None
        upstream |= summary.upstream
        waiting += [other for other in summary.earlier if other not in seen]
        seen.update(summary.earlier)
    return replace(manifest, upstream=dict(sorted(upstream.items())), earlier=absent)


def steps_in_order(manifest: Manifest) -> dict[str, Step]:
    """By name, each after those that it reads. The manifest's own is the last."""
    order: dict[str, None] = {}
    entered = set()
    waiting = manifest.uses[::-1]
    while waiting:  # not by recursion, as a chain may be thousands long
        name = waiting[-1]
        if name in manifest.upstream and name not in entered:
            entered.add(name)
            waiting += [used for used in manifest.upstream[name].uses[::-1] if used not in entered]
        else:
            order.setdefault(waiting.pop())
    earlier = {name: manifest.upstream[name] for name in order if name in manifest.upstream}
    return earlier | {manifest.dataset: manifest}


def for_sharing(manifest: Manifest) -> Manifest:
    """Without the values of `env`, which may be salts, and the ledger and lines that were removed."""

    def withheld(step: Step) -> dict[str, Any]:
        cleaning = [{key: it for key, it in entry.items() if key != "commonest"} for entry in step.cleaning]
        return {"env": dict.fromkeys(step.env), "cleaning": cleaning}

    upstream = {name: replace(step, **withheld(step)) for name, step in manifest.upstream.items()}
    files = {name: entry for name, entry in manifest.files.items() if Path(name).name not in PRIVATE_FILES}
    return replace(
        manifest, is_shared=True, upstream=upstream, files=files, ledger={}, passes=[], **withheld(manifest)
    )
