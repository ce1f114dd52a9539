"""The time and memory that `keep_url` takes for a long list of made-up domains."""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks._process import run_pinned

SCRIPT = """
import json, resource, sys, time
from flakemill import keep_url

count = int(sys.argv[2])
numbers = (n * 2 * count // 100_000 for n in range(100_000))
records = [{"url": f"https://www.site-number-{number}.example/a/page"} for number in numbers]
start = time.process_time()
stream = keep_url(records, sys.argv[1])
loaded = time.process_time()
kept = sum(1 for _ in stream)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([loaded - start, len(records) / (time.process_time() - loaded), kept, peak]))
"""


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./mill bench block_list", description=__doc__)
    parser.add_argument("--domains", type=int, default=5_000_000)
    count = parser.parse_args(arguments).domains
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(f"site-number-{number}.example\n" for number in range(count))
        file.flush()
        command = [Path(sys.executable), "-c", SCRIPT, file.name, str(count)]
        seconds, rate, kept, peak = run_pinned(command, cores=1).json()
    print(f"{count:,} domains: {seconds:.1f} s of processor time, and {peak / 1e6:.0f} MB at the peak")
    print(f"{rate:,.0f} URLs a second; {kept:,} of 100,000 stay, where half are listed")
    return 0
