"""The builder of the derivations in prepare/sources. Its task is the structured attribute `job`."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from flakemill.builder import log
from flakemill.builder.attributes import read_attributes
from flakemill.builder.workspace import link_files
from flakemill.errors import FormatError


def _unpack(job: Mapping[str, Any], out: Path) -> None:
    from flakemill.fetch.unpack import unpack

    try:
        unpack(Path(job["archive"]), job["file"], out)
    except FormatError as error:
        raise FormatError(
            f"{job['owner']}.src: {error}\nCheck the URL, or leave out `unpack` to get the file as it is."
        ) from None


def _settle_environment(toolchain_bundle: str) -> None:
    """Make sense of what `impureEnvVars` let in, before any library reads it."""
    for name in [name for name, value in os.environ.items() if not value]:  # unset ones arrive empty
        del os.environ[name]
    # A bundle that the user names may lie outside the sandbox, and Nix 2.8 mounts none of its own.
    named = [os.environ.pop(name, None) for name in ("SSL_CERT_FILE", "NIX_SSL_CERT_FILE")]
    for bundle in [*named, "/etc/ssl/certs/ca-certificates.crt", toolchain_bundle]:
        if bundle and os.access(bundle, os.R_OK):
            os.environ["SSL_CERT_FILE"] = bundle
            return


def _download(job: Mapping[str, Any], out: Path, certificates: str) -> None:
    _settle_environment(certificates)
    from flakemill.fetch import pinned
    from flakemill.fetch.transfer import Client, Progress

    client, scratch = Client(Progress()), Path("download").absolute()
    with pinned.on_behalf_of(job["owner"]):
        if job["kind"] == "url":
            pinned.fetch_url(client, job, scratch)
            shutil.move(scratch, out)
            return
        repository = pinned.repository_of(client, job)
        if job["kind"] == "hub":
            pinned.fetch_tree(repository, job, out)
        elif job["kind"] == "file":
            pinned.fetch_file(repository, job, scratch)
            shutil.move(scratch, out)
        else:
            pinned.check_files(repository, job["files"], scratch)
            out.touch()


def main() -> None:
    attributes, out = read_attributes()
    job = attributes["job"]
    if job["kind"] == "gather":
        link_files(job["files"], out)
    elif job["kind"] == "unpack":
        _unpack(job, out)
    else:
        _download(job, out, attributes["certificates"])


if __name__ == "__main__":
    log.run_main(main)
