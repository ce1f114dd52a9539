"""The builder that makes `$dataset` of files that are in the store, by links or by unpacking.

It is apart from the one that downloads, so that a change to the Hub's client moves no source's store path.
"""

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from flakemill.builder.attributes import Attributes, run_builder
from flakemill.builder.workspace import link_files
from flakemill.errors import FormatError
from flakemill.fetch.unpack import unpack


def file_name(url: str) -> str:
    """The URL's last part, decoded as far as a file's name allows."""
    name = unquote(urlsplit(url).path.rstrip("/").rpartition("/")[2], errors="surrogateescape")
    name = re.sub(r"[\0-\x1f/\udc80-\udcff]", lambda unfit: quote(os.fsencode(unfit[0]), safe=""), name)
    return name if name.strip(".") else "download"


def build(attributes: Attributes, out: Path) -> None:
    job = attributes["job"]
    if job["kind"] == "gather":
        link_files(job["files"], out)
    elif job["kind"] == "link":
        link_files({file_name(job["url"]): job["file"]}, out)
    else:
        try:
            unpack(Path(job["file"]), file_name(job["url"]), out)
        except FormatError as error:
            raise FormatError(
                f"{job['owner']}.src: {error}\nCheck the URL, or leave out `unpack` to get the file as it is."
            ) from None


if __name__ == "__main__":
    run_builder(build)
