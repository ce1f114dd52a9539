"""Uploading an export to the Hub."""

import hashlib
import re
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import HfHubHTTPError
from huggingface_hub.hf_api import RepoFile

from flakemill._files import sha256_of
from flakemill._sequences import listed
from flakemill.builder.narhash import sri
from flakemill.errors import FetchError, FlakemillError, InvalidValueError
from flakemill.fetch import src_blocks
from flakemill.fetch.transfer import without_secrets
from flakemill.host import output
from flakemill.host.handover.export import CARD
from flakemill.results.manifest import NAME, FileEntry, Manifest

FILES_IN_A_COMMIT = 99
_COMMITS = 50
# Well within the Hub's limits for a commit: 25,000 large files, and 1 GB of those that Git itself holds.
_MOST_FILES, _SMALL, _MOST_SMALL_BYTES = 10_000, 10 << 20, 500_000_000


def check_name(repository: str) -> None:
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository, re.ASCII):
        raise InvalidValueError(f"--push: `{repository}` is not a repository's name. Write OWNER/NAME.")


def push(folder: Path, repository: str, *, public: bool) -> src_blocks.Src:
    """Make the repository if there is none, and return the `src` that pins the new commit."""
    exported = Manifest.read(folder)
    files = exported.files | {NAME: FileEntry.of(folder / NAME)}
    try:
        commit = _upload(HfApi(), repository, folder, files, f"Export {exported.name}", public)
    except FlakemillError:
        raise
    except Exception as error:  # the client's errors, and those of its HTTP library, share no base
        is_refused = isinstance(error, HfHubHTTPError) and error.response.status_code in (401, 403)
        fix = (
            "Log in with a token that may write there (`hf auth login`)"
            if is_refused
            else "Push again to go on"
        )
        reason = without_secrets(str(error))  # an upload's URL is signed
        raise FetchError(
            f"--push: {repository} did not take the upload: {reason}\n{fix}. The export is whole in {folder}."
        ) from None
    hashes = {name: sri(files[name].sha256) for name in sorted(files)}
    return src_blocks.files_src("dataset", repository, commit, hashes)


def _upload(
    api: HfApi, repository: str, folder: Path, files: dict[str, FileEntry], message: str, public: bool
) -> str:
    api.create_repo(repository, repo_type="dataset", private=not public, exist_ok=True)
    head = api.dataset_info(repository)
    if not head.private and not public:
        raise InvalidValueError(f"--push: {repository} is public. Add --public to publish the data there.")
    if head.private and public:
        output.warning(f"{repository} exists and is private. It stays so until you change that on the Hub.")
    commit = str(head.sha)
    present = _listing(api, repository, commit)
    wanted = [name for name in files if not _is_there(present.get(name), folder / name, files[name])]
    # The card goes first, and with it all that is outdated. Until the last commit, `datasets` then misses
    # files that the card names, and never reads a mixture of two exports.
    first, *later = _commits(sorted(wanted, key=lambda name: (name != CARD, name == NAME)), files)
    replaced = [name for names in later for name in names if name in present and name != NAME]
    removed = [*_stale(api, repository, commit, present, files), *replaced]
    for number, names in enumerate([first, *later] if wanted or removed else [], 1):
        operations: list[Any] = [CommitOperationAdd(name, str(folder / name)) for name in names]
        operations += [CommitOperationDelete(name, is_folder=False) for name in removed if number == 1]
        title = f"{message}, part {number} of {len(later) + 1}" if later else message
        # With a parent, the Hub refuses the commit if someone else pushed in the meantime.
        commit = api.create_commit(
            repository, operations, commit_message=title, repo_type="dataset", parent_commit=commit
        ).oid
    present = _listing(api, repository, commit)
    if lacking := [name for name in files if not _is_there(present.get(name), folder / name, files[name])]:
        raise FetchError(
            f"--push: {repository} left out {listed(lacking, 3)}. If its .gitignore matches that, remove the "
            f"line and push again. The export is whole in {folder}."
        )
    return commit


def _commits(names: list[str], files: dict[str, FileEntry]) -> list[list[str]]:
    """The Hub advises under 100 files in a commit, and also limits the commits in an hour."""
    most = min(max(FILES_IN_A_COMMIT, len(names) // _COMMITS), _MOST_FILES)
    commits: list[list[str]] = [[]]
    small_bytes = 0
    for name in names:
        size = files[name].size if files[name].size < _SMALL else 0
        if len(commits[-1]) == most or small_bytes + size > _MOST_SMALL_BYTES:
            commits.append([])
            small_bytes = 0
        commits[-1].append(name)
        small_bytes += size
    return commits


def _listing(api: HfApi, repository: str, commit: str) -> dict[str, RepoFile]:
    entries = api.list_repo_tree(repository, recursive=True, revision=commit, repo_type="dataset")
    return {entry.path: entry for entry in entries if isinstance(entry, RepoFile)}


def _is_there(remote: RepoFile | None, path: Path, entry: FileEntry) -> bool:
    if remote is None or remote.size != entry.size:
        return False
    if remote.lfs:
        return remote.lfs.sha256 == entry.sha256
    return remote.blob_id == hashlib.sha1(b"blob %d\0" % entry.size + path.read_bytes()).hexdigest()


def _stale(
    api: HfApi, repository: str, commit: str, present: dict[str, RepoFile], files: Collection[str]
) -> list[str]:
    """The files of our earlier push that this one lacks, unless someone has since replaced them."""
    if NAME not in present:
        return []
    with tempfile.TemporaryDirectory() as scratch:

        def download(name: str) -> Path:
            return Path(
                api.hf_hub_download(repository, name, revision=commit, repo_type="dataset", cache_dir=scratch)
            )

        def remote_hash(name: str) -> str:
            large = present[name].lfs
            return large.sha256 if large else sha256_of(download(name))

        earlier = Manifest.read(download(NAME).parent)
        pushed = earlier.files if earlier.export else {}
        left = sorted(pushed.keys() & present.keys() - set(files))
        return [name for name in left if remote_hash(name) == pushed[name].sha256]
