"""What a try made: its counts, a few kept and dropped records, and what changed since the last."""

from rich.text import Text

from flakemill.cli.report import summary, terminal
from flakemill.cli.report.comparison import print_differences
from flakemill.cli.report.dropped_records import print_dropped
from flakemill.host import nix, output
from flakemill.host.builds.result_lookup import Located
from flakemill.host.inspection.differences import compare_tries
from flakemill.host.inspection.dropped import Dropped
from flakemill.host.inspection.facts import gather
from flakemill.host.inspection.step_inputs import BuiltStep
from flakemill.host.trials.running import Outcome


def _heading(text: str) -> None:
    output.stdout.print(Text(f"\n{text}", "bold underline"))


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
        fields = samples[0]["fields"] if samples else []
        found = compare_tries(outcome.previous, outcome.result, inputs, fields, shown)
        print_differences(found, ("the last try", "this try"))
    output.note(f"\nThe files of this try are in {outcome.previous}")
