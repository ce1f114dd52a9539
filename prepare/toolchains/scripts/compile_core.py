"""Compiles the Cython modules of a bundle, as install_core.py takes one. Usage: compile_core.py BUNDLE"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

root = Path("core")
for name, content in json.loads(Path(sys.argv[1]).read_bytes()).items():
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_bytes(content.encode())
cythonize = root / "flakemill/builder/cythonize.py"
if subprocess.run([sys.executable, "-P", cythonize, "--root", root, *sorted(root.rglob("*.pyx"))]).returncode:
    sys.exit(1)
for module in root.rglob("*.so"):
    target = os.environ["out"] / module.relative_to(root)
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(module, target)
