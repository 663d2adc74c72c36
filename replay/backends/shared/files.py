"""The files that `unpack` writes."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple


class File(NamedTuple):
    name: PurePosixPath  # which does not lead out of the folder
    data: bytes
    about: str


def plain_name(text: str) -> str:
    """A file name made of text from a trace."""
    return re.sub(r"\W+", "_", text).strip("_")[:100] or "unnamed"
