"""Where a new project should take flakemill from, as a flake reference."""

import json
import os
import re
import subprocess
from importlib import metadata
from pathlib import Path
from urllib.parse import quote, unquote, urlencode, urlsplit

from flakemill.errors import InvalidValueError
from flakemill.host import library
from flakemill.host.project.source_rules import holds_secret


def _full_ref(url: str, revision: str | None) -> str:
    """The branch or tag in which Nix should look for a commit. Older versions would assume `master`."""
    if revision is None or re.fullmatch(r"[0-9a-f]{7,40}", revision):
        return "HEAD"
    try:
        listed = subprocess.run(
            ["git", "ls-remote", "--refs", "--", url, revision],
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=20,
        ).stdout.split()
    except (OSError, subprocess.TimeoutExpired):
        listed = []
    return listed[1] if listed else revision


def _reference(url: str, query: dict[str, str]) -> str:
    parts = urlsplit(url)
    if parts.scheme == "file" and Path(unquote(parts.path), ".git", "shallow").exists():
        query = query | {"shallow": "1"}  # Nix refuses a shallow clone unless it is told
    return f"git+{url}?{urlencode(query, safe='/', quote_via=quote)}".removesuffix("?")


def installed() -> str | None:
    """The Git repository and commit that pip recorded for this installation, if there is one."""
    site_packages = Path(library.__file__).absolute().parents[2]
    for distribution in metadata.distributions(name="flakemill", path=[str(site_packages)]):
        record = json.loads(distribution.read_text("direct_url.json") or "{}")
        if (origin := record.get("vcs_info", {})).get("vcs") == "git":
            query = {"ref": _full_ref(record["url"], origin.get("requested_revision"))}
            query |= {"rev": origin["commit_id"]}
            query |= {"dir": record["subdirectory"]} if "subdirectory" in record else {}
            # pip keeps `${TOKEN}@` as it was written, which Nix would not fill in.
            url = re.sub(r"(?<=://)\$\{[^/@]*@", "", record["url"])
            return _reference(url, query)
    return None


def given(address: str) -> str:
    """`--from`: a flake reference, a plain Git URL or a local clone."""
    if ":" not in address or Path(address).exists():
        folder = Path(address).resolve()
        if not (folder / "prepare" / "default.nix").is_file() or not (folder / ".git").exists():
            raise InvalidValueError(f"--from: {address} is neither a URL nor a Git clone of flakemill.")
        return _reference(folder.as_uri(), {})
    if like_scp := re.fullmatch(r"([\w.-]+@[\w.-]+):/?(.+)", address):
        return f"git+ssh://{like_scp[1]}/{like_scp[2]}"
    if holds_secret(re.sub(r"^\w+\+", "", address)):
        raise InvalidValueError(
            "--from: this URL holds a login, which would be committed. Use Git's credential helper or SSH."
        )
    parts = urlsplit(address)
    is_archive = re.search(r"\.(zip|tar|tgz|tar\.\w+)$", parts.path)
    if parts.scheme in ("http", "https", "ssh", "file") and not is_archive:
        return f"git+{address}"
    return address
