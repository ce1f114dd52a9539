"""What a try made: its counts, a few kept and dropped records, and what changed since the last."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from rich.text import Text

from flakemill.cli.report import summary, terminal
from flakemill.cli.report.comparison import print_differences
from flakemill.cli.report.dropped_records import print_dropped
from flakemill.errors import InvalidValueError
from flakemill.host import nix, output
from flakemill.host.builds.result_lookup import Located
from flakemill.host.inspection.differences import compare
from flakemill.host.inspection.dropped import Dropped
from flakemill.host.inspection.facts import gather
from flakemill.host.inspection.step_inputs import BuiltStep
from flakemill.host.trials.running import Outcome
from flakemill.results.manifest import Manifest

# What in a manifest only repeats the changes that are shown before it.
_TOTALS = re.compile(r"ledger|rowsToWrite|cleaning\.\d+\.(in|out)")


def _heading(text: str) -> None:
    output.stdout.print(Text(f"\n{text}", "bold underline"))


def _changes(
    outcome: Outcome, inputs: list[Path], fields: list[dict[str, Any]], shown: int
) -> dict[str, Any]:
    """By position, one more dropped record would change all after it. Then its id or its text pairs each."""
    folders = outcome.previous, outcome.result
    rows = {Manifest.read(folder).counts.get("rows") for folder in folders}
    if fields and len(rows) > 1:
        key = max(fields, key=lambda field: (field["name"] == "id", len(field["text"])))["name"]
        with suppress(InvalidValueError):  # not every record has it
            return compare(*folders, inputs=(inputs, inputs), limit=shown, keys=[key])
    return compare(*folders, inputs=(inputs, inputs), limit=shown)


def print_trial(owner: str, outcome: Outcome, shown: int) -> None:
    step = BuiltStep.outside_nix(outcome.result, outcome.attributes)
    summary.print_summary(owner, step.manifest)
    inputs = [nix.real_path(item["folder"]) for item in outcome.attributes["inputs"].values()]
    if samples := gather(Located(outcome.result, inputs=inputs), shown)["samples"]:
        _heading("Kept")
        print("\n".join(line for sample in samples for line in terminal.sample_lines(sample)))
    dropped = Dropped.find(step, None, shown)
    if dropped.groups or dropped.unaccounted:
        _heading("Dropped")
        print_dropped(dropped)
    if outcome.previous.is_dir():
        _heading("Since the last try")
        found = _changes(outcome, inputs, samples[0]["fields"] if samples else [], shown)
        found["manifest"] = [it for it in found["manifest"] if not _TOTALS.fullmatch(it["field"])]
        print_differences(found, ("the last try", "this try"))
    output.note(f"\nThe files of this try are in {outcome.previous}")
