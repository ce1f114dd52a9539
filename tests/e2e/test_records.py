"""The manual's way to deduplicate across shards, built as it is written."""

import json
import re

from flakemill import read_records
from support.project import CHECKOUT, manifest_of


def test_deduplication_across_shards(project, nonce):
    section = (CHECKOUT / "docs/guides/records.md").read_text().partition("### Across shards")[2]
    step, script = re.findall(r"^```\w+\n(.*?)^```", section, re.DOTALL | re.MULTILINE)[:2]
    script = script.replace("# unique.py ends with: ", "")
    project.write("unique/unique.py", f"from flakemill import dedup, read_records, write_records\n{script}")
    for name, numbers in ("a", range(20)), ("b", range(10, 30)):
        project.write(
            f"raw/{name}.jsonl", "".join(json.dumps({"text": f"{nonce} {n}"}) + "\n" for n in numbers)
        )
    project.declare(
        """
        datasets.clean.src = ./raw;
        datasets.clean.prepare = {
          shards = "files";
          commands = "cat $dataset/*.jsonl > clean.jsonl";
          drop = [ "clean.jsonl" ];
        };
        """
        + step.replace("shards = 16", "shards = 2")
    )
    result = project.build("unique")
    assert sorted(int(record["text"].split()[1]) for record in read_records(result)) == list(range(30))
    assert manifest_of(result)["cleaning"] == [
        {"operation": "read_records", "in": 80, "out": 80, "dropped": {}},
        {"operation": "dedup", "in": 40, "out": 30, "dropped": {"duplicate": 10}},
        {"operation": "write_records", "in": 30, "out": 30, "dropped": {}},
    ]
