"""Python packages that have no wheel: downloading their source, and finding what building it takes."""

import shutil
import tarfile
import tomllib
import zipfile
from pathlib import Path

from flakemill.errors import FetchError
from flakemill.host.toolchain import package_cache, resolver
from flakemill.host.toolchain.package_cache import Package

_WITHOUT_SETTINGS = ["setuptools>=40.8"]  # as pip assumes


def fetch(source: Package, python: str) -> None:
    """Not with pip, which would run the package's setup.py outside the sandbox."""
    from flakemill.fetch import transfer, url_file  # slow to import

    [release] = resolver.releases(resolver.pins([source]), python)
    if "sdist" not in release:
        raise FetchError(f"None of pip's indexes has {source['file']}. To use a mirror, set PIP_INDEX_URL.")
    url = release["sdist"]["url"]
    with package_cache.scratch() as scratch:
        target = Path(scratch, source["file"])
        if url.startswith("file:"):
            shutil.copyfile(package_cache.file_at(url), target)
        else:
            url_file.download_url(transfer.Client(transfer.Progress()), url, target)
        package_cache.keep(target, source)


def _settings(archive: Path) -> bytes:
    """The pyproject.toml in the archive's one folder, or nothing."""

    def is_wanted(name: str) -> bool:
        return Path(name).parts[1:] == ("pyproject.toml",)

    if archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            return next(map(zipped.read, filter(is_wanted, zipped.namelist())), b"")
    with tarfile.open(archive) as tar:
        file = next((tar.extractfile(member) for member in tar if is_wanted(member.name)), None)
        return file.read() if file else b""


def build_requirements(source: Package, python: str) -> list[str]:
    if not package_cache.is_cached(source):
        fetch(source, python)
    settings = tomllib.loads(_settings(package_cache.cached(source)).decode())
    return list(settings.get("build-system", {}).get("requires", _WITHOUT_SETTINGS))
