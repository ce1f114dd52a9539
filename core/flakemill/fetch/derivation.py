"""The builder of the derivations in prepare/sources. Its task is the structured attribute `job`."""

import os
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from flakemill.builder import log
from flakemill.builder.attributes import read_attributes
from flakemill.builder.workspace import link_files
from flakemill.errors import FormatError


def file_name(url: str) -> str:
    """The URL's last part, decoded as far as a file's name allows."""
    name = unquote(urlsplit(url).path.rstrip("/").rpartition("/")[2], errors="surrogateescape")
    name = re.sub(r"[\0-\x1f/\udc80-\udcff]", lambda unfit: quote(os.fsencode(unfit[0]), safe=""), name)
    return name if name.strip(".") else "download"


def _unpack(job: Mapping[str, Any], out: Path) -> None:
    from flakemill.fetch.unpack import unpack

    try:
        unpack(Path(job["file"]), file_name(job["url"]), out)
    except FormatError as error:
        raise FormatError(
            f"{job['owner']}.src: {error}\nCheck the URL, or leave out `unpack` to get the file as it is."
        ) from None


def _settle_environment(toolchain_bundle: str) -> None:
    """Make sense of what `impureEnvVars` let in, before any library reads it."""
    for name in [name for name, value in os.environ.items() if not value]:  # unset ones arrive empty
        del os.environ[name]
    os.environ["HF_HOME"] = str(Path("huggingface").absolute())  # Xet writes there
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
        elif job["kind"] == "hub":
            pinned.fetch_tree(pinned.repository_of(client, job), job, scratch)
        elif job["kind"] == "file":
            pinned.fetch_file(pinned.repository_of(client, job), job, scratch)
        else:
            pinned.check_files(pinned.repository_of(client, job), job["files"], scratch.with_name("small"))
            scratch.touch()
    shutil.move(scratch, out)


def main() -> None:
    attributes, out = read_attributes()
    job = attributes["job"]
    if job["kind"] == "gather":
        link_files(job["files"], out)
    elif job["kind"] == "link":
        link_files({file_name(job["url"]): job["file"]}, out)
    elif job["kind"] == "unpack":
        _unpack(job, out)
    else:
        _download(job, out, attributes["certificates"])


if __name__ == "__main__":
    log.run_main(main)
