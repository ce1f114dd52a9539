"""Makes a Python package of a bundle, which is a JSON object of file names and contents.

Usage: install_core.py BUNDLE COMPILED...
"""

import compileall
import json
import os
import shutil
import sys
from pathlib import Path
from py_compile import PycInvalidationMode

out = Path(os.environ["out"])
packages = out / "site-packages"
for name, content in json.loads(Path(sys.argv[1]).read_bytes()).items():
    (packages / name).parent.mkdir(parents=True, exist_ok=True)
    (packages / name).write_bytes(content.encode())
for folder in sys.argv[2:]:
    for module in Path(folder).rglob("*.so"):
        shutil.copy(module, packages / module.relative_to(folder))
if (cythonize := packages / "flakemill/builder/cythonize.py").exists():
    command = out / "bin" / "flakemill-cythonize"
    command.parent.mkdir()
    command.write_text(f"#!{sys.executable} -P\n{cythonize.read_text()}")
    command.chmod(0o755)
sys.exit(not compileall.compile_dir(packages, quiet=1, invalidation_mode=PycInvalidationMode.UNCHECKED_HASH))
