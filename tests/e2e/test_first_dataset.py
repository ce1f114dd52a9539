"""The commands of docs/start/first-dataset.md, as written."""

import os
import re
import subprocess
import sys

from support.project import CHECKOUT


def test_the_page_runs_from_top_to_bottom(tmp_path):
    page = (CHECKOUT / "docs/start/first-dataset.md").read_text()
    functions = 'flakemill() { "$PYTHON" -m flakemill "$@"; }; python() { "$PYTHON" "$@"; }\n'
    script = functions + "".join(re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    done = subprocess.run(
        ["bash", "-euc", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for said in (
        "The kettle boils quickly",
        "datasets/sample/clean.py changed",
        "they differ",
        "the same bytes",
    ):
        assert said in done.stdout
    assert "datasets.sample: 15 rows" in done.stderr
