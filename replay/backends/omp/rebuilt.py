"""Takes a kernel from a program that the user has edited and compiled again."""

import itertools
import re
import struct
from dataclasses import replace

from elftools.common.exceptions import ELFError

from offtrace.replay.backends.omp import elf, parameters
from offtrace.replay.backends.omp.blocks import DeviceBlock
from offtrace.replay.backends.omp.element_types import parameters_of
from offtrace.replay.backends.omp.images import Library
from offtrace.replay.backends.omp.launches import Launch
from offtrace.replay.backends.omp.operands import Operand
from offtrace.replay.backends.omp.state import State
from offtrace.replay.backends.shared.changes import SourceFile, UnfitError
from offtrace.replay.engine.kinds import Adapted
from offtrace.replay.engine.messages import Hazard
from offtrace.tracer.model.omp.entries import Entry
from offtrace.tracer.model.omp.items import Item

_KERNEL = re.compile(r"__omp_offloading_[\da-f]+_[\da-f]+_(.*)_l(\d+)(?:_(\d+))?")
_MACHINE = slice(18, 20)  # of an ELF header
_ELSEWHERE = 1 << 41  # flipped in its entries' addresses, to keep them apart from the trace's


_serials = itertools.count(1)


class Rebuilt:
    """A second library beside a recorded one. Its globals are its own."""

    def __init__(self, s: State, library: Library, source: SourceFile) -> None:
        self._source, self._shift = source, _ELSEWHERE * next(_serials)
        self._orders: dict[int, list[int] | None] = {}  # of each kernel's parameters
        machines = {image[_MACHINE] for image in library.images}
        images = [image for image in _images_of(source) if image[_MACHINE] in machines]
        if not images:
            raise UnfitError(
                f"{source.path} has no code for {', '.join(library.targets)}; compile it for that"
            )
        self._image = images[0]
        symbols, names = elf.symbols_of(images[0]), [each.name for each in library.entries]
        self._kernels = {
            each.address: each._replace(name=name)
            for each in library.entries
            if not each.size and (name := _counterpart(each.name, names, list(symbols)))
        }
        self._variables = [
            each
            for each in library.entries
            if each.is_global and symbols.get(each.name) == elf.Symbol(each.size, is_constant=False)
        ]
        entries = [
            each._replace(address=each.address ^ self._shift)
            for each in (*self._kernels.values(), *self._variables)
        ]
        if self._kernels:
            s.images.register(replace(library, entries=entries, images=images[:1]))

    def key_for(self, launch: Launch) -> int:
        if launch.key not in self._kernels:
            raise UnfitError(
                f"no kernel of {self._source.path} stands for {launch.call.kernel}; keep it in its "
                "function, and that function's target regions as many as they were"
            )
        return launch.key ^ self._shift

    def items_for(self, launch: Launch) -> list[Item]:
        """In the order of the new kernel's parameters."""
        if launch.key not in self._orders:
            self._orders[launch.key] = self._order(launch)
        order = self._orders[launch.key]
        return launch.items if order is None else parameters.reordered(launch.items, order)

    def _order(self, launch: Launch) -> list[int] | None:
        entry, library = launch.s.images.kernel(launch.key)
        kernel, findings = launch.call.kernel or entry.name, launch.s.run.findings
        declared = parameters_of(library.images, entry.name)
        old = parameters.recorded_parameters(launch.items, declared)
        # An optimized GPU image declares nothing, but the program has a copy of the kernel.
        new = parameters_of([self._image, self._source.data], self._kernels[launch.key].name)
        if old is not None and new is not None:
            return parameters.order_of(new, old, kernel)
        cause = (
            f"no debug information names the parameters of {kernel}, so they are passed in the "
            "recorded order, which an edit can change; build both programs with -g"
        )
        findings.note(Adapted(how=cause))
        findings.taint(launch.call.id)
        launch.s.run.send(Hazard(launch.call.kernel, cause))
        return None

    def globals_for(self, launch: Launch) -> list[tuple[Operand, Operand]]:
        """Each recorded one, and the new image's."""

        def operand(variable: Entry, shift: int) -> Operand:
            block = DeviceBlock(
                variable.address ^ shift, variable.size, variable.name, launch.device
            )
            return Operand(launch.s, block, launch.live_device)

        return [(operand(each, 0), operand(each, self._shift)) for each in self._variables]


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
