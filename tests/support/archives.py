"""Altered copies of an archive."""

import io
import tarfile

import zstandard


def entries_of(file):
    """Each entry with its content, by name."""
    with zstandard.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as tar:
        return {each.name: (each, tar.extractfile(each).read() if each.isfile() else b"") for each in tar}


def repack(entries, file):
    with zstandard.open(file, "wb") as stream, tarfile.open(fileobj=stream, mode="w|") as tar:
        for entry, content in entries.values():
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return file
