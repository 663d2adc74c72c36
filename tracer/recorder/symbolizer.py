"""Turns code addresses into functions and lines, with drgn (elfutils).

That runs in a process of its own, so a damaged file cannot crash or hold up the recorder.
"""

import contextlib
import json
import os
import re
import socket
import sys
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import subprocess

    import drgn

_LONGEST_NAME, _DEEPEST_INLINING = 1000, 48
_MESSAGE_BYTES = 1 << 18


class Binary(NamedTuple):
    """An executable or a shared library."""

    path: str
    build_id: str
    descriptor: int | None  # None if it could not be opened
    wants_lines: bool


Location = tuple[str | None, str | None, int | None]  # function, source file, line
UNKNOWN: list[Location] = [(None, None, None)]


class Symbolizer:
    """Use it from one thread. Any other may call `stop`."""

    def __init__(self, user: int) -> None:
        self._user = user
        self._process: subprocess.Popen[bytes] | None = None
        self.failed_on: set[Binary] = set()
        self._is_stopped = False

    def _start(self) -> None:
        import subprocess  # the process that it starts does without

        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", __file__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the program
                user=None if self._user == os.geteuid() else self._user,
            )

    def locate(self, binary: Binary, address: int) -> list[Location]:
        """Inlined functions come before the one that holds them."""
        if binary.descriptor is None or binary in self.failed_on or self._is_stopped:
            return UNKNOWN
        with contextlib.suppress(OSError):
            if not self._process:
                self._start()
            request = json.dumps([binary, address]).encode()
            socket.send_fds(self._channel, [request], [binary.descriptor])
            if answer := self._channel.recv(_MESSAGE_BYTES):
                return [tuple(location) for location in json.loads(answer)]
        self.failed_on.add(binary)
        self.close()
        return UNKNOWN

    def stop(self) -> None:
        """Later answers, and any that is being waited for, are `UNKNOWN`."""
        self._is_stopped = True
        if process := self._process:
            process.kill()

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
            self._channel.close()
            self._process = None


def _load(binary: Binary, descriptor: int) -> "drgn.Program":
    import drgn

    program = drgn.Program(drgn.host_platform)
    module = program.extra_module(binary.path, create=True)
    module.address_range = 0, 1 << 62
    if binary.build_id:  # then a file that has been rebuilt since is refused
        module.build_id = bytes.fromhex(binary.build_id)
    module.try_file(binary.path, fd=os.dup(descriptor))
    if binary.wants_lines and module.loaded_file_path and module.wants_debug_file():
        program.set_enabled_debug_info_finders(["standard"])  # local files, and no debuginfod
        program.load_module_debug_info(module)
    return program


def _locate(program: "drgn.Program", address: int, *, wants_lines: bool) -> list[Location]:
    import pycxxfilt

    symbol = next((each.name for each in program.symbols(address)), None)
    found: list[Location] = []
    with contextlib.suppress(Exception):  # no line is known, or the debug information is damaged
        places = program.source_location(address) if wants_lines else ()
        found = [(place.name(), place.filename or None, place.line or None) for place in places]
    *inlined, (function, file, line) = found or UNKNOWN
    # Debug information names a C++ function without its scope; the symbol has that.
    if symbol and symbol.startswith("_Z"):
        with contextlib.suppress(ValueError):
            function = pycxxfilt.demangle(symbol)
    elif symbol and re.fullmatch(r"_Q[A-Z][A-Za-z0-9_]+", symbol):
        # Flang's names are lower case, with a capital before each scope.
        function = "::".join(re.findall("[^A-Z]+", symbol[2:]))
    found = [*inlined[-_DEEPEST_INLINING:], (function or symbol, file, line)]
    return [(name and name[:_LONGEST_NAME], file, line) for name, file, line in found]


def _serve(channel: socket.socket) -> None:
    programs: dict[Binary, drgn.Program] = {}
    while (received := socket.recv_fds(channel, _MESSAGE_BYTES, 1))[0]:
        fields, address = json.loads(received[0])
        binary, (descriptor,) = Binary(*fields), received[1]
        if binary not in programs:
            programs[binary] = _load(binary, descriptor)
        os.close(descriptor)
        found = _locate(programs[binary], address, wants_lines=binary.wants_lines)
        channel.send(json.dumps(found).encode())


if __name__ == "__main__":
    _serve(socket.socket(fileno=0))
