"""The builder of the downloads in prepare/sources. Its task is the structured attribute `job`."""

import os
import shutil
from pathlib import Path

from flakemill.builder.attributes import Attributes, run_builder
from flakemill.errors import FetchError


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


def build(attributes: Attributes, out: Path) -> None:
    job, scratch = attributes["job"], Path("download").absolute()
    if job["kind"] == "location":
        name = job["owner"].removeprefix("datasets.")
        raise FetchError(
            f"{job['owner']}.src: {job['path']} is not in the Nix store, and Nix cannot reach its location.\n"
            f"Run `flakemill build {name}`, which fetches the files as you. If the result is built already "
            f"and you need the files all the same, `flakemill verify {name}` fetches them."
        )
    _settle_environment(attributes["certificates"])
    from flakemill.fetch import pinned
    from flakemill.fetch.transfer import Client, Progress

    client = Client(Progress())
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


if __name__ == "__main__":
    run_builder(build)
