"""Our tokenizer beside the fastest others. docs/reference/speed.md has the method."""


def main(arguments: list[str]) -> int:
    # Not at the top: the peers' environments import this package too, and have no flakemill.
    from benchmarks.tokenizers_suite.command import run

    return run(arguments)
