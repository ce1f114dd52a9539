"""Tiny conda packages and wheels, for tests of downloading and locking."""

import hashlib
import io
import json
import re
import tarfile
import zipfile


def make_wheel(folder, name, version="1.0", requires=(), code="", tag="py3-none-any"):
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}"]
    metadata += [f"Provides-Extra: {extra}" for extra in re.findall(r"extra == '(\w+)'", str(requires))]
    metadata += [f"Requires-Dist: {requirement}" for requirement in requires]
    files = {
        f"{module}.py": f"VERSION = {version!r}\ndef main(): print({name!r}, VERSION)\n{code}",
        f"{info}/METADATA": "\n".join(metadata) + "\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
        f"{info}/RECORD": "",
    }
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{module}-{version}-{tag}.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, content in files.items():
            archive.writestr(zipfile.ZipInfo(path), content)
    return wheel


def _make_tar(path, mode, files):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, mode) as archive:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(content), 0o755 if name.startswith("bin/") else 0o644
            archive.addfile(member, io.BytesIO(content))
    return path


def make_source(folder, name, files):
    """A source archive of version 1.0, whose metadata can be read without running it."""
    top = f"{name.replace('-', '_')}-1.0"
    files = files | {"PKG-INFO": f"Metadata-Version: 2.2\nName: {name}\nVersion: 1.0\n"}
    return _make_tar(
        folder / f"{top}.tar.gz", "w:gz", {f"{top}/{at}": it.encode() for at, it in files.items()}
    )


def make_conda_package(folder, name, files, version="1.0"):
    return _make_tar(folder / f"{name}-{version}-0.tar.bz2", "w:bz2", files)


def make_channel(folder, name, version, files, depends=()):
    """Add a package to a conda channel. `PREFIX` in a file stands for the place where it is installed."""
    record = {"name": name, "version": version, "build": "0", "build_number": 0, "subdir": "linux-64"}
    record["depends"] = list(depends)
    placed = {"path_type": "hardlink", "file_mode": "text", "prefix_placeholder": "PREFIX"}
    paths = {"paths_version": 1, "paths": [{"_path": path, **placed} for path in files]}
    files = files | {"info/index.json": json.dumps(record), "info/paths.json": json.dumps(paths)}
    package = make_conda_package(
        folder / "linux-64", name, {at: it.encode() for at, it in files.items()}, version
    )
    index = folder / "linux-64/repodata.json"
    packages = json.loads(index.read_text())["packages"] if index.exists() else {}
    packages[package.name] = record | {"sha256": hashlib.sha256(package.read_bytes()).hexdigest()}
    index.write_text(json.dumps({"packages": packages}))
    (folder / "noarch").mkdir(exist_ok=True)
    (folder / "noarch/repodata.json").write_text('{"packages": {}}')


def only_index(folder):
    """The variables under which pip sees the wheels in `folder` and nothing else."""
    return {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder), "PIP_CONFIG_FILE": "/dev/null"}
