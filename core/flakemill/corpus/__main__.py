"""The builder of an operation's task. See prepare/steps/phases.nix."""

import os

from flakemill.builder import log, sandbox
from flakemill.builder.attributes import read_attributes
from flakemill.corpus.phases import run


def main() -> None:
    phase = read_attributes()
    if phase.get("spec", {}).get("sandboxed"):  # it makes shards, whose manifests say so
        sandbox.require(phase["spec"]["owner"])
    run(phase)


if __name__ == "__main__":
    # Arrow would give freed memory back within milliseconds, and the system clear it for the next batch.
    os.environ["MIMALLOC_PURGE_DELAY"] = "-1"
    log.run_main(main)
    os._exit(0)  # as a step does
