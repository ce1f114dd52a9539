"""`flakemill pin`: print the `src` block for a repository or a URL."""

import re
from typing import Annotated
from urllib.parse import unquote

import typer

from flakemill.fetch import src_blocks
from flakemill.host import output
from flakemill.host.sources.rules import holds_secret

_NAME = r"(?:(?P<kind>dataset|model)s/)?(?P<name>[\w.-]+(?:/[\w.-]+)?)"
_REPOSITORY = re.compile(rf"hf://{_NAME}/?(?:@(?P<rev>.+))?", re.ASCII)
_REPOSITORY_PAGE = re.compile(rf"https://(?:huggingface|hf)\.co/{_NAME}(?:/tree/(?P<rev>[^/]+))?/?", re.ASCII)


def command(
    source: Annotated[
        str,
        typer.Argument(help="hf://datasets/OWNER/NAME[@REV], hf://OWNER/NAME[@REV] for a model, or a URL."),
    ],
    files: Annotated[
        bool, typer.Option("--files", help="Pin a repository file by file, without downloading large files.")
    ] = False,
    include: Annotated[
        list[str] | None,
        typer.Option("--include", metavar="GLOB", help="Take only the files that match. May be repeated."),
    ] = None,
    unpack: Annotated[bool, typer.Option("--unpack", help="Have the build unpack a URL's archive.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the block as JSON.")] = False,
) -> None:
    """Print a `src` block that pins a Hub repository or a URL.

    Example: flakemill pin hf://datasets/stanfordnlp/snli --files
    """
    if holds_secret(source):
        raise typer.BadParameter(
            "the URL holds credentials, which a flake would publish in the Nix store. Put a password in "
            "~/.netrc; download a signed URL yourself and use the file as a local source."
        )
    if named := _REPOSITORY.fullmatch(source) or _REPOSITORY_PAGE.fullmatch(source):
        if unpack:
            raise typer.BadParameter("--unpack is for a URL, not for a repository.")
        rev = unquote(named["rev"] or "main")
        src = _pin_repository(named["kind"] or "model", named["name"], rev, include or None, files)
    elif re.match(r"https?://[^/\[?#]|https?://\[[^/]*\]", source):
        if files or include:
            raise typer.BadParameter("--files and --include are for a repository, not for a URL.")
        src = _pin_url(source, unpack)
    else:
        raise typer.BadParameter(
            "the source must be hf://datasets/OWNER/NAME[@REV], hf://OWNER/NAME[@REV] or an http(s) URL. "
            "To take part of a repository, add --include GLOB."
        )
    if as_json:
        output.print_json(src)
    else:
        print(output.printable(src_blocks.block(src)))


def _pin_repository(
    kind: str, name: str, rev: str, include: list[str] | None, by_file: bool
) -> src_blocks.Src:
    from flakemill.builder.narhash import nar_hash
    from flakemill.fetch.hub import Repository
    from flakemill.fetch.pinned import hash_files
    from flakemill.host.build import source_cache

    with source_cache.client_for(f"{name} at {rev}") as client:
        repository = Repository(client, kind, name, rev)
        entries = repository.select(include)
        if by_file:
            with source_cache.files_workspace(repository) as folder:
                hashes = hash_files(repository, [entry.path for entry in entries], folder)
            return src_blocks.files_src(kind, name, repository.commit, hashes)
        with source_cache.tree_workspace(repository, include) as folder:
            repository.download(entries, folder)
            return src_blocks.hub_src(kind, name, repository.commit, include, nar_hash(folder))


def _pin_url(url: str, unpack: bool) -> src_blocks.Src:
    from flakemill.fetch.url_file import download_url
    from flakemill.host.build import source_cache

    with source_cache.client_for(url) as client, source_cache.url_workspace(url) as file:
        return src_blocks.url_src(url, download_url(client, url, file), unpack)
