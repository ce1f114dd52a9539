"""The commands of docs/start/first-dataset.md, and then those of the guide to sharing, as written."""

import os
import re
import subprocess
import sys

from support.project import CHECKOUT


def test_the_page_runs_from_top_to_bottom(tmp_path):
    page = (CHECKOUT / "docs/start/first-dataset.md").read_text()
    sharing = (CHECKOUT / "docs/guides/sharing.md").read_text()
    page += sharing.partition("## An archive")[0]  # test_archive.py runs that part, which takes a while
    functions = 'flakemill() { "$PYTHON" -m flakemill "$@"; }; python() { "$PYTHON" "$@"; }\n'
    script = functions + "".join(re.findall(r"^```sh\n(.*?)^```", page, re.DOTALL | re.MULTILINE))
    done = subprocess.run(
        ["bash", "-euc", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHON": sys.executable, "HF_HOME": str(tmp_path / "hf")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for said in (
        "The kettle boils quickly",
        "as short",
        "Since the last try",
        "datasets/sample/clean.py changed",
        "they differ",
        "the same bytes",
        "copy matches its manifest",
        "num_rows: 15",
    ):
        assert said in done.stdout
    assert "datasets.sample: 15 rows" in done.stderr
