"""Gives names and lines to the stacks that the agent sends, while the program runs."""

import contextlib
import ctypes
import os
import queue
import re
import stat
import threading
from array import array
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from offtrace.tracer.api import notes
from offtrace.tracer.recorder.own_code import is_library
from offtrace.tracer.recorder.symbolizer import Binary, Symbolizer
from offtrace.tracer.trace.call import Note

# Debug information is indexed whole, which would take seconds for a large library.
_LARGEST_LIBRARY_WITH_LINES = 16 << 20
# Nearly every stack ends in it, and its debug file would take 60 ms to unpack.
_C_LIBRARY = re.compile(r"/(libc|ld-linux[^/]*)\.so[^/]*$")
_FINISH_SECONDS = 30
_INTERPRETER = re.compile(r"/(lib)?python3[^/]*$")


class _Native(NamedTuple):
    binary: Binary
    address: int


class _Python(NamedTuple):
    file: str
    function: str
    line: int


_RawStack = tuple[int, list[_Native | _Python]]


class StackNamer:
    """Use it from one thread."""

    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._user = os.geteuid()
        self._binaries: dict[tuple[str, str], Binary] = {}
        self._waiting: queue.SimpleQueue[_RawStack | None] = queue.SimpleQueue()
        self._named: deque[tuple[list[notes.StackFrame], tuple[int, bytes]]] = deque()
        self._worker: tuple[threading.Thread, Symbolizer] | None = None
        # These two are the worker's.
        self._numbers: dict[_Native | _Python, list[int]] = {}
        self._frame_count = 0

    def read_as(self, user: int) -> None:
        """Under sudo, files are read only if the program's own user could read them."""
        if os.geteuid() == 0:
            self._user = user

    def add(self, message: bytes, pid: int) -> None:
        """The message is laid out in agent/core/stacks.c."""
        number, *words = os.fsdecode(message).split("\0")[:-1]
        frames = [
            _Python(path, detail, int(place, 16))
            if kind == "python"
            else _Native(self._binary(path, detail, pid), int(place, 16))
            for kind, path, detail, place in zip(*[iter(words)] * 4, strict=True)
        ]
        if any(type(frame) is _Python for frame in frames):
            frames = [frame for frame in frames if not _is_in_interpreter(frame)]
        if not self._worker:
            symbolizer = Symbolizer(self._user)
            thread = threading.Thread(target=self._work, args=(symbolizer,), daemon=True)
            self._worker = thread, symbolizer
            thread.start()
        self._waiting.put((int(number), frames))

    def _binary(self, path: str, build_id: str, pid: int) -> Binary:
        """Opens it at once: a script may delete it as soon as it has run."""
        key = path, build_id
        if key not in self._binaries:
            name, descriptor = path, None
            with contextlib.suppress(OSError), _file_rights_of(self._user):
                if path == "/proc/self/exe":  # its file has been deleted or replaced
                    path = f"/proc/{pid}/exe"
                    name = os.readlink(path).removesuffix(" (deleted)")
                if stat.S_ISREG(os.stat(path).st_mode):
                    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            wants_lines = descriptor is not None and _wants_lines(name, descriptor)
            self._binaries[key] = Binary(name, build_id, descriptor, wants_lines)
        return self._binaries[key]

    def _work(self, symbolizer: Symbolizer) -> None:
        with contextlib.closing(symbolizer):
            for number, raw_frames in iter(self._waiting.get, None):
                new: list[notes.StackFrame] = []
                stack = array("I")
                for raw in raw_frames:
                    if raw not in self._numbers:
                        frames = self._frames_of(raw, symbolizer)
                        self._numbers[raw] = [frame[0] for frame in frames]
                        new += frames
                    stack.extend(self._numbers[raw])
                self._named.append((new, (number, stack.tobytes())))

    def _frames_of(self, raw: _Native | _Python, symbolizer: Symbolizer) -> list[notes.StackFrame]:
        first = self._frame_count
        frames: list[notes.StackFrame]
        if isinstance(raw, _Python):
            is_own = not is_library(raw.file)
            frames = [(first, raw.function, raw.file, raw.line or None, "python", is_own)]
        else:
            path = raw.binary.path
            frames = [
                (number, function, file, line, os.path.basename(path), _is_own(path, file))
                for number, (function, file, line) in enumerate(symbolizer.locate(*raw), first)
            ]
        self._frame_count += len(frames)
        return frames

    def take_fact(self) -> Note | None:
        """The stacks that have been named since the last call."""
        named = [self._named.popleft() for _ in range(len(self._named))]
        frames = [frame for new, _ in named for frame in new]
        stacks = [stack for _, stack in named]
        return notes.STACKS.new({"frames": frames, "stacks": stacks}) if named else None

    def finish(self, seconds: float = _FINISH_SECONDS) -> None:
        """Waits for the rest. After `seconds`, native frames get only their modules' names."""
        if self._worker:
            thread, symbolizer = self._worker
            self._worker = None
            self._waiting.put(None)
            thread.join(seconds)
            symbolizer.stop()
            thread.join()
            if paths := sorted(binary.path for binary in symbolizer.failed_on):
                self.warnings.append(
                    f"stacks lack names and lines in {', '.join(paths)}: reading the debug "
                    f"information failed, or took over {seconds:g} s"
                )
        while self._binaries:
            if (descriptor := self._binaries.popitem()[1].descriptor) is not None:
                os.close(descriptor)


def _wants_lines(path: str, descriptor: int) -> bool:
    is_small = os.fstat(descriptor).st_size <= _LARGEST_LIBRARY_WITH_LINES
    return not is_library(path) or (is_small and not _C_LIBRARY.search(path))


@contextlib.contextmanager
def _file_rights_of(user: int) -> Iterator[None]:
    """It affects only this thread."""
    set_user = ctypes.CDLL(None).setfsuid
    before = set_user(user)
    try:
        yield
    finally:
        set_user(before)


def _is_in_interpreter(frame: _Native | _Python) -> bool:
    return isinstance(frame, _Native) and bool(_INTERPRETER.search(frame.binary.path))


def _is_own(binary: str, source: str | None) -> bool:
    return not is_library(binary) and not (source and is_library(os.path.normpath(source)))
