"""What /proc says of a process. Everything here raises OSError if the process is gone."""

import os
from pathlib import Path
from typing import NamedTuple


class Mapping(NamedTuple):
    addresses: range
    permissions: str
    offset: int
    path: str


def read(pid: int, name: str) -> str:
    return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes())


def status(pid: int) -> dict[str, str]:
    lines = (line.partition(":") for line in read(pid, "status").split("\n"))
    return {key: value.strip() for key, _, value in lines}


def user_of(pid: int) -> int:
    return int(status(pid)["Uid"].split()[1])


def command(pid: int) -> list[str]:
    return read(pid, "cmdline").rstrip("\0").split("\0")


def environment(pid: int) -> dict[str, str]:
    """The environment that the process started with."""
    entries = read(pid, "environ").split("\0")
    return dict(entry.split("=", 1) for entry in entries if "=" in entry[1:])


def name(pid: int) -> str:
    return read(pid, "comm").rstrip("\n")


def is_running(pid: int) -> bool:
    """Never raises. A main thread that has exited is a zombie while other threads run."""
    try:
        about = status(pid)
    except OSError:
        return False
    return about["State"][0] not in "ZX" or int(about["Threads"]) > 1


def processes() -> list[int]:
    return [int(entry) for entry in os.listdir("/proc") if entry.isdecimal()]


def threads(pid: int) -> set[int]:
    return set(map(int, os.listdir(f"/proc/{pid}/task")))


def mappings(pid: int) -> list[Mapping]:
    found = []
    for line in read(pid, "maps").rstrip("\n").split("\n"):
        if line:
            span, permissions, offset, _, _, *path = line.split(maxsplit=5)
            start, end = (int(address, 16) for address in span.split("-"))
            found.append(Mapping(range(start, end), permissions, int(offset, 16), "".join(path)))
    return found


def memory(pid: int, addresses: range) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
        return os.pread(file.fileno(), len(addresses), addresses.start)


def descends_from(pid: int, ancestor: int) -> bool:
    while pid not in (0, ancestor):
        pid = int(status(pid)["PPid"])
    return pid == ancestor
