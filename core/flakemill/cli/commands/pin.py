"""`flakemill pin`: print the `src` block for a repository, a URL, a folder or a bucket."""

import re
from pathlib import Path
from typing import Annotated

import typer

from flakemill.cli import options
from flakemill.fetch import src_blocks
from flakemill.host import output
from flakemill.host.project import flake
from flakemill.host.project.source_rules import holds_secret

_NAME = r"(?:(?P<kind>dataset|model)s/)?(?P<name>[\w.-]+(?:/[\w.-]+)?)"
_REPOSITORY = re.compile(rf"hf://{_NAME}(?:/?@(?P<within>[^/].*)|/(?P<path>.*))?", re.ASCII)
_REPOSITORY_PAGE = re.compile(
    rf"https://(?:huggingface|hf)\.co/{_NAME}(?:/(?:tree|blob)/(?P<within>[^/?#][^?#]*)(?:[?#].*)?|/)?",
    re.ASCII,
)
_URL = re.compile(r"https?://[^/\[?#]|https?://\[[^/]*\]")
_LOCATION = re.compile(r"(?!(?i:https?|hf):)[a-z][a-z0-9+]*://.+", re.DOTALL)


def command(
    source: Annotated[
        str,
        typer.Argument(
            help="hf://datasets/OWNER/NAME[@REV][/PATH], hf://OWNER/NAME[@REV][/PATH] for a model, "
            "an http(s) URL, a folder, or a bucket such as s3://BUCKET/PREFIX."
        ),
    ],
    files: Annotated[
        bool, typer.Option("--files", help="Pin a repository file by file, without downloading large files.")
    ] = False,
    include: Annotated[
        list[str] | None,
        typer.Option("--include", metavar="GLOB", help="Take only the files that match. May be repeated."),
    ] = None,
    unpack: Annotated[bool, typer.Option("--unpack", help="Have the build unpack a URL's archive.")] = False,
    folder: options.Flake = Path(),
    as_json: Annotated[bool, typer.Option("--json", help="Print the block as JSON.")] = False,
) -> None:
    """Print a `src` block that pins a Hub repository, a URL, a folder or a bucket.

    Example: flakemill pin hf://datasets/stanfordnlp/snli --files
    """
    from flakemill.host.sources import pinning  # slow to import

    if "://" in source and holds_secret(source):
        raise typer.BadParameter(
            "the URL holds credentials, which a flake would publish in the Nix store. Put a password in "
            "~/.netrc; download a signed URL yourself and use the file as a local source."
        )
    include = include or None
    if named := _REPOSITORY.fullmatch(source) or _REPOSITORY_PAGE.fullmatch(source):
        if unpack:
            raise typer.BadParameter("--unpack is for a URL, not for a repository.")
        within = named["within"] or f"main/{named.groupdict().get('path') or ''}".removesuffix("/")
        src = pinning.pin_repository(named["kind"] or "model", named["name"], within, include, files)
    elif _URL.match(source):
        if files or include:
            raise typer.BadParameter("--files and --include are not for a URL, which is one file.")
        src = pinning.pin_url(source, unpack)
    elif (
        _LOCATION.fullmatch(source)
        or source.startswith(("/", ".", "~/"))
        or (source and Path(source).exists())
    ):
        if unpack:
            raise typer.BadParameter("--unpack is for a URL, not for a folder or a bucket.")
        root = flake.find_project(folder) or folder
        src = pinning.pin_location(source, include)
        if not as_json:
            src = pinning.with_list_beside_flake(src, include, root)
    else:
        raise typer.BadParameter(
            "the source must be hf://datasets/OWNER/NAME[@REV], hf://OWNER/NAME[@REV], an http(s) URL, "
            "a folder that exists, or a bucket such as s3://BUCKET/PREFIX."
        )
    if as_json:
        output.print_json(src)
    else:
        print(output.printable(src_blocks.block(src)))
