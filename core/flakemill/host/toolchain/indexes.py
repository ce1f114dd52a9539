"""Pointing uv at the package indexes that pip uses, so that one mirror setting serves both.

./mill runs this file before the package exists, so it imports nothing from flakemill.
"""

import ast
import os
import subprocess
from functools import cache


@cache
def _pip_settings(python: str) -> dict[str, str]:
    command = [python, "-P", "-m", "pip", "config", "list"]
    listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
    pairs = [line.partition("=") for line in listed.splitlines()]
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", "download.", ":env:.")  # a later one wins
        for key, _, value in pairs
        if key.startswith(section)
    }


def extra_indexes(python: str) -> list[str]:
    return _pip_settings(python).get("extra-index-url", "").split()


def uv_options(python: str) -> list[str]:
    """Options for `uv pip`, with which it takes from all indexes alike."""
    options = ["--quiet", "--no-config", "--color=never", "--no-python-downloads"]
    options += ["--index-strategy=unsafe-best-match", "--python", python]
    is_offline = _pip_settings(python).get("no-index", "").lower() in ("1", "true", "yes", "on")
    return [*options, "--no-index"] if is_offline else options


def uv_variables(python: str) -> dict[str, str]:
    """uv's whole environment. Addresses go here and not on the command line, as one may hold a password."""
    pip = _pip_settings(python)
    settings = {
        # The system's certificates. Older versions know the first name, and newer ones the second.
        "UV_NATIVE_TLS": "1",
        "UV_SYSTEM_CERTS": "1",
        "UV_DEFAULT_INDEX": pip.get("index-url"),
        "UV_INDEX": " ".join(extra_indexes(python)),
        "UV_FIND_LINKS": ",".join(pip.get("find-links", "").split()),
        "UV_INSECURE_HOST": " ".join(pip.get("trusted-host", "").split()),
        "UV_HTTP_TIMEOUT": (pip.get("timeout") or pip.get("default-timeout", "")).partition(".")[0],
        "SSL_CERT_FILE": pip.get("cert"),
        "SSL_CLIENT_CERT": pip.get("client-cert"),
        "ALL_PROXY": pip.get("proxy"),
    }
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    return inherited | {name: value for name, value in settings.items() if value}
