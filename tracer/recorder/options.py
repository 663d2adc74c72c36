"""What a recording keeps. `record` and `attach` take the same options."""

from collections.abc import Sequence
from typing import TypedDict


class Options(TypedDict, total=False):
    calls_only: bool  # leave bulk data out
    timing: bool  # add device times
    keep_outputs: bool  # add what each launch wrote
    sanitize: bool  # add what only the live program knows, for `sanitize`
    stacks: bool  # add the host's call stacks; the default is True
    cuda: bool  # record CUDA's calls; the default is True
    launches: tuple[int, int | None] | None  # the window: first launch, and the one after the last
    kernel: str | None  # a glob: keep only these kernels' launches, and count only them
    max_size: int | None  # in bytes
    last: int | str | None  # keep only the recent past: 1000 launches, "500M" or "30s"
    stop_on: str | Sequence[str] | None  # end the recording at a "nan" or an "error"
    force: bool  # replace an output file that would be refused otherwise
