"""Compiles the Cython modules of a bundle, as install_core.py takes one. Usage: compile_core.py BUNDLE"""

import json
import os
import runpy
import sys
from pathlib import Path

root = Path("core")
for name, content in json.loads(Path(sys.argv[1]).read_bytes()).items():
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content.encode())
cythonize = runpy.run_path(str(root / "flakemill/builder/cythonize.py"))
cythonize["compile_package"](root, Path("cache"), Path(os.environ["out"]))
