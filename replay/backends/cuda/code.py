"""What a trace says of its kernels without a driver: their images and their launches' settings."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePosixPath

import numpy as np
import xxhash

from offtrace.replay.backends.cuda.launches import Shape
from offtrace.replay.backends.protocols import LaunchConfig
from offtrace.replay.backends.shared.files import File, plain_name
from offtrace.tracer.api.cuda import notes
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace

_ENDINGS = {b"\x7fELF": "cubin", b"\x50\xed\x55\xba": "fatbin"}
_ADDRESSES = range(1 << 40, 1 << 47)


def code_file(data: Data) -> tuple[str, bytes]:
    """The ending and the contents of a file that holds an image."""
    image = bytes(data)
    ending = _ENDINGS.get(image[:4], "ptx")
    return ending, image.rstrip(b"\0") if ending == "ptx" else image


def files_in(trace: Trace) -> Iterator[File]:
    kernels: dict[int, dict[str, None]] = defaultdict(dict)
    for function in trace.notes(notes.FUNCTION):
        kernels[function["module"]][function["name"]] = None
    for code in trace.notes(notes.CODE):
        if isinstance(code["data"], Data):
            title, names = trace.table.object_name(code["module"]), list(kernels[code["module"]])
            ending, image = code_file(code["data"])
            name = PurePosixPath(f"{plain_name(names[0] if len(names) == 1 else title)}.{ending}")
            about = f"code of {title}" + (f", with {', '.join(names)}" if names else "")
            yield File(name, image, about)


def launch_config(trace: Trace, launch: Call) -> LaunchConfig:
    sizes = Shape.of(launch).sizes
    arguments = [("the grid", str(sizes[:3])), ("the block", str(sizes[3:6]))]
    arguments.append(("dynamic shared memory", str(sizes[6])))
    about = next((f for f in trace.notes(notes.FUNCTION) if f["kernel"] == launch.args["f"]), None)
    if not (
        about and (packed := launch.note(notes.ARGUMENTS)) and isinstance(packed["data"], Data)
    ):
        return LaunchConfig(arguments, [])
    data = bytes(packed["data"])
    for position, (offset, size) in enumerate(zip(about["offsets"], about["sizes"], strict=True)):
        arguments.append((f"argument {position}", _value_text(data[offset : offset + size])))
    images = (code for code in trace.notes(notes.CODE) if code["module"] == about["module"])
    return LaunchConfig(arguments, [bytes(code["data"]) for code in islice(images, 1)])


def _value_text(data: bytes) -> str:
    """Addresses differ in each run, so they are left out."""
    words = [data[at : at + 8] for at in range(0, len(data), 8)]
    values = b"".join(word for word in words if int.from_bytes(word, "little") not in _ADDRESSES)
    if not values:
        return "a device address"
    if len(data) > 8:
        return f"data with the hash {xxhash.xxh32_hexdigest(values)}"
    whole = int.from_bytes(data, "little", signed=True)
    if len(data) not in (4, 8) or abs(whole) < 1 << 23:
        return str(whole)
    return f"{whole} or {np.frombuffer(data, f'f{len(data)}')[0]!s}"
