"""Uploading an export to the Hub, in one commit."""

import re
import tempfile
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.hf_api import RepoFile

from flakemill._files import sha256_of
from flakemill.builder.narhash import sri
from flakemill.errors import FetchError, FlakemillError, InvalidValueError
from flakemill.fetch import src_blocks
from flakemill.fetch.transfer import without_secrets
from flakemill.host import output
from flakemill.results import manifest


def check_name(repository: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository, re.ASCII):
        raise InvalidValueError(f"--push: `{repository}` is not a repository's name. Write OWNER/NAME.")


def push(folder: Path, repository: str, *, public: bool) -> src_blocks.Src:
    """Make the repository if there is none, and return the `src` that pins the new commit."""
    exported = manifest.read_manifest(folder)
    hashes = {name: entry["sha256"] for name, entry in exported["files"].items()}
    hashes[manifest.NAME] = sha256_of(folder / manifest.NAME)
    try:
        commit = _commit(HfApi(), repository, folder, sorted(hashes), f"Export {exported['name']}", public)
    except FlakemillError:
        raise
    except Exception as error:  # the client's errors, and those of its HTTP library, share no base
        is_refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403)
        fix = "Log in with a token that may write there (`hf auth login`)" if is_refused else "Try again"
        reason = without_secrets(str(error))  # an upload's URL is signed
        raise FetchError(
            f"--push: {repository} did not take the upload: {reason}\n{fix}. The export is whole in {folder}."
        ) from None
    return src_blocks.files_src(
        "dataset", repository, commit, {name: sri(hashes[name]) for name in sorted(hashes)}
    )


def _commit(api: HfApi, repository: str, folder: Path, names: list[str], message: str, public: bool) -> str:
    api.create_repo(repository, repo_type="dataset", private=not public, exist_ok=True)
    head = api.dataset_info(repository)
    if not head.private and not public:
        raise InvalidValueError(f"--push: {repository} is public. Add --public to publish the data there.")
    if head.private and public:
        output.warning(f"{repository} exists and is private. It stays so until you change that on the Hub.")
    added = [CommitOperationAdd(name, str(folder / name)) for name in names]
    stale = [
        CommitOperationDelete(name, is_folder=False) for name in _stale(api, repository, head.sha, names)
    ]
    # With a parent, the Hub refuses the commit if someone else pushed in the meantime.
    return api.create_commit(
        repository, [*added, *stale], commit_message=message, repo_type="dataset", parent_commit=head.sha
    ).oid


def _stale(api: HfApi, repository: str, commit: str | None, names: list[str]) -> list[str]:
    """The files of our earlier push that this one lacks, unless someone has since replaced them."""
    listing = api.list_repo_tree(repository, recursive=True, revision=commit, repo_type="dataset")
    present = {entry.path: entry for entry in listing if isinstance(entry, RepoFile)}
    if manifest.NAME not in present:
        return []
    with tempfile.TemporaryDirectory() as scratch:

        def download(name: str) -> Path:
            return Path(
                api.hf_hub_download(repository, name, revision=commit, repo_type="dataset", cache_dir=scratch)
            )

        def remote_hash(name: str) -> str:
            large = present[name].lfs
            return large.sha256 if large else sha256_of(download(name))

        earlier = manifest.read_manifest(download(manifest.NAME).parent)
        pushed = earlier["files"] if "export" in earlier else {}
        left = sorted(pushed.keys() & present.keys() - set(names))
        return [name for name in left if remote_hash(name) == pushed[name]["sha256"]]
