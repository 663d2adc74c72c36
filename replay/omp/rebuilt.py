"""Takes a kernel from a program that the user has edited and compiled again."""

import re
import struct
from typing import NamedTuple

from elftools.common.exceptions import ELFError

from offtrace.replay.editing.changes import SourceFile, UnfitError
from offtrace.replay.omp import elf
from offtrace.replay.omp.blocks import Block
from offtrace.replay.omp.images import Entry
from offtrace.replay.omp.launches import Launch
from offtrace.replay.omp.operands import Operand
from offtrace.tracer.analysis.omp.items import device_of
from offtrace.tracer.trace.composer import made_up

_KERNEL = re.compile(r"__omp_offloading_[\da-f]+_[\da-f]+_(.*)_l(\d+)(?:_(\d+))?")
_MACHINE = slice(18, 20)  # of an ELF header
_ELSEWHERE = 1 << 41  # added to the addresses of its entries, to keep them apart from the trace's


class Rebuilt(NamedTuple):
    key: int
    globals_: list[tuple[Operand, Operand]]  # each recorded one, and the new image's own


def load(launch: Launch, source: SourceFile, serial: int) -> Rebuilt:
    s = launch.s
    entry, library = s.images.kernel(launch.key)
    machines = {image[_MACHINE] for image in library.images}
    images = [image for image in _images_of(source) if image[_MACHINE] in machines]
    if not images:
        raise UnfitError(
            f"{source.path} has no code for {', '.join(library.targets)}; compile it for that"
        )
    symbols, shift = elf.symbols_of(images[0]), _ELSEWHERE * serial
    name = _counterpart(entry.name, [each.name for each in library.entries], list(symbols))
    if not name:
        raise UnfitError(
            f"no kernel of {source.path} stands for {launch.call.kernel}; keep it in its function, "
            "and that function's target regions as many as they were"
        )
    variables = [
        each
        for each in library.entries
        if each.is_global and symbols.get(each.name) == elf.Symbol(each.size, is_constant=False)
    ]
    entries: list[Entry] = [
        each._replace(address=each.address ^ shift)
        for each in (entry._replace(name=name), *variables)
    ]
    note = (s.run.trace.call(library.call).note("images") or {}) | {"entries": entries}
    notes = [note | {"images": images[:1]}]
    s.images.register(
        made_up("__tgt_register_lib", {"Desc": entries[0].address}, entry_notes=notes)
    )
    device = device_of(launch.call) or 0

    def operand(variable: Entry) -> Operand:
        block = Block(variable.address, variable.size, variable.name, device)
        return Operand(s, block, launch.live_device)

    pairs = zip(variables, entries[1:], strict=True)
    return Rebuilt(entries[0].address, [(operand(old), operand(new)) for old, new in pairs])


def _images_of(source: SourceFile) -> list[bytes]:
    try:
        images = list(elf.images_in(source.data))
        return [image for image in images if elf.symbols_of(image)]
    except (ELFError, struct.error):
        raise UnfitError(
            f"{source.path} is no program. OpenMP's kernels are compiled ahead of time: compile "
            "the edited source as before, and give --source the executable or library"
        ) from None


def _counterpart(name: str, old: list[str], new: list[str]) -> str | None:
    """Names hold a line and the source's inode, so kernels pair off in order, by function."""
    if name in new or not (parts := _KERNEL.fullmatch(name)):
        return name if name in new else None

    def siblings(names: list[str]) -> list[str]:
        found = [each for each in map(_KERNEL.fullmatch, names) if each and each[1] == parts[1]]
        return [each[0] for each in sorted(found, key=lambda m: (int(m[2]), int(m[3] or 0)))]

    before, now = siblings(old), siblings(new)
    return now[before.index(name)] if len(before) == len(now) else None
