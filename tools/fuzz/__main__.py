import argparse
import faulthandler
import random
import sys
import time
import traceback
import warnings
from pathlib import Path

from tools import fuzz
from tools.fuzz import curation, families, pages, parsers, text

TARGETS = {
    "splitter": text.splitter,
    "encoder": text.encoder,
    "families": families.families,
    "trainer": text.trainer,
    "arrow": text.arrow,
    "tokenizer-file": parsers.tokenizer_file,
    "json-line": parsers.json_line,
    "pickle": parsers.pickled,
    "quality": curation.measures,
    "redaction": curation.redaction,
    "signatures": curation.signatures,
    "overlap": curation.overlap,
    "extraction": pages.extraction,
}
HANG_SECONDS = 60
LAST_CASE = Path(__file__).absolute().parents[2] / "build" / "last-fuzz-case"


def run(name: str, seed: int, first: int, seconds: float) -> bool:
    """Run cases until the time is up, and show the first failure from each line of code."""
    places = set()
    deadline, case = 0.0, first
    while case == first or time.monotonic() < deadline:
        label = f"--seed {seed} --case {case} {name}"
        LAST_CASE.write_text(label + "\n")
        faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
        try:
            TARGETS[name](random.Random(f"{name} {seed} {case}"))
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            if (frame.filename, frame.lineno) not in places:
                places.add((frame.filename, frame.lineno))
                print(f"FAILED: {label}\n{traceback.format_exc(-4)[-2000:]}", flush=True)
        deadline = deadline or time.monotonic() + seconds  # the first case has done the imports
        case += 1
    faulthandler.cancel_dump_traceback_later()
    print(f"{name}: {case - first:,} cases, {len(places)} kinds of failure", flush=True)
    return not places


def main() -> int:
    parser = argparse.ArgumentParser(description=fuzz.__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=60, help="for all targets together")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--case", type=int, help="run this case alone")
    options = parser.parse_args()
    names = options.targets or list(TARGETS)
    if unknown := set(names) - set(TARGETS):
        parser.error(f"there is no target {min(unknown)!r}; choose from {', '.join(TARGETS)}")
    warnings.simplefilter("ignore")
    LAST_CASE.parent.mkdir(exist_ok=True)
    seconds = options.seconds / len(names) if options.case is None else 0
    passed = [run(name, options.seed, options.case or 0, seconds) for name in names]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
