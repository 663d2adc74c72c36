"""In the worker: finds out which suspects of `omp_history` change a program's results."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.launch import Launch, Operand
from offtrace.replay.engine.launch_outputs import as_bytes, attached_mask
from offtrace.replay.engine.read_backs import ReadBack
from offtrace.replay.engine.region import Bytes, Mask
from offtrace.replay.engine.run import Probe, Run
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.replay.tools.sanitize.omp_history import ADDRESSES, Unread, Unsent
from offtrace.tracer.api.omp.notes import HOST_COPY
from offtrace.tracer.model.omp.items import KINDS

_LONGEST_PADDING = 15


class Confirmed(NamedTuple):
    rule: str
    number: int  # of the suspect, among those of its rule
    size: int
    first: int  # offset


class Changed(NamedTuple):
    kernel: str | None
    keys: set[int]  # of the operands that one of its launches changed


class Clobbered(NamedTuple):
    """A directive copied bytes that nobody wrote over the host's."""

    call: int
    address: int
    size: int
    first: int
    total: int
    had_data: bool  # the host's bytes there were not zeros


class MappingProbe(Probe):
    def __init__(
        self, unsent: Mapping[int, Unsent], unread: Mapping[int, Unread], losers: set[str | None]
    ) -> None:
        """`losers` are the kernels of `unread`."""
        self._suspects: dict[int, list[tuple[int, Unsent | Unread]]] = defaultdict(list)
        for suspects in (unsent, unread):
            for number, suspect in suspects.items():
                self._suspects[suspect.call].append((number, suspect))
        self._globals = {each.block.address for each in unsent.values() if each.copied is None}
        self._initial: dict[int, Bytes] = {}  # of those, from the image
        self._before: dict[int, Bytes] = {}
        self._builders = VariantBuilders()
        self._unseen = set(losers)  # their first launches show best which blocks they write

    def before(self, run: Run, launch: Launch) -> None:
        suspects = self._suspects.get(launch.call.id, ())
        is_watched = suspects or launch.call.kernel in self._unseen
        self._unseen.discard(launch.call.kernel)
        if not is_watched and self._globals <= self._initial.keys():
            return
        operands = {each.key: each for each in launch.operands() if each.writable}
        for key in self._globals & operands.keys() - self._initial.keys():
            self._initial[key] = operands[key].read()
        self._before = {key: operand.read() for key, operand in operands.items() if is_watched}
        for number, suspect in suspects:
            if isinstance(suspect, Unsent) and (operand := operands.get(suspect.block.address)):
                stale = self._stale(suspect, operand)
                if stale.any() and self._matters(launch, operands, suspect, stale):
                    run.send(_confirmed("stale-device-data", number, stale, operand))

    def after(self, run: Run, launch: Launch) -> None:
        before, self._before = self._before, {}
        if not before:
            return
        operands = {each.key: each for each in launch.operands() if each.key in before}
        changes = {key: each.read() != before[key] for key, each in operands.items()}
        run.send(Changed(launch.call.kernel, {key for key, mask in changes.items() if mask.any()}))
        for number, suspect in self._suspects.get(launch.call.id, ()):
            key = suspect.block.address
            if not (isinstance(suspect, Unread) and key in changes):
                continue
            if (lost := suspect.lost & changes[key]).any():
                run.send(_confirmed("stale-host-data", number, lost, operands[key]))

    def _stale(self, suspect: Unsent, operand: Operand) -> Mask:
        """The bytes that the host has changed, in words that no kernel has changed."""
        host, device = as_bytes(suspect.host), self._before[operand.key]
        copied = self._initial[operand.key] if suspect.copied is None else suspect.copied
        left_out = _spread(device != copied, 4) | attached_mask(operand)
        if suspect.known is None:  # a global's pointers differ on the two sides from the start
            words = np.pad(host, (0, -len(host) % 8)).view(np.uint64)
            is_pointer = (words >= ADDRESSES.start) & (words < ADDRESSES.stop)
            left_out |= is_pointer.repeat(8)[: len(host)]
        else:
            left_out |= ~suspect.known
        return np.asarray((host != copied) & ~left_out)

    def _matters(
        self, launch: Launch, operands: dict[int, Operand], suspect: Unsent, stale: Mask
    ) -> bool:
        """Whether the kernel computes something else from the host's present values."""
        kernel, key = self._builders.variant(launch, Changes()).run, suspect.block.address
        inputs = self._before
        sent = np.where(stale, as_bytes(suspect.host), inputs[key])

        def results(block: Bytes) -> dict[int, Bytes]:
            operands[key].write(block)
            kernel()
            outputs = {each: operand.read() for each, operand in operands.items()}
            for each, data in inputs.items():
                operands[each].write(data)
            return outputs

        old, new, old_again, new_again = map(results, [inputs[key], sent] * 2)
        for each in operands:
            differs = (old[each] != new[each]) & (old[each] == old_again[each])
            differs &= new[each] == new_again[each]
            if each == key:  # bytes that the kernel only left alone
                differs &= ~_spread(stale, 4) | _spread(old[key] != inputs[key], 4)
            if differs.any():
                return True
        return False

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        source, found = read_back.source, read_back.found
        if source.is_uncaptured or not (unwritten := ~_spread(found != run.poison, 4)).any():
            return
        call = run.trace.call(read_back.call)
        unwritten &= _spread(found != as_bytes(read_back.expected), 4)
        if call.synthetic or call.function not in KINDS or not unwritten.any():
            return
        edges = np.flatnonzero(np.diff(unwritten, prepend=False, append=False))
        may_be_padding = (edges[1::2] - edges[::2]).max() <= _LONGEST_PADDING
        if may_be_padding and not unwritten.all() and not source.dtype():
            return
        had_data = any(
            as_bytes(note["data"])[unwritten].any()
            for note in call.notes(HOST_COPY)
            if (note["address"], len(note["data"])) == (read_back.address, len(found))
        )
        size, first = int(unwritten.sum()), int(unwritten.argmax())
        run.send(Clobbered(call.id, read_back.address, size, first, len(found), had_data))


def _spread(mask: Mask, width: int) -> Mask:
    """True for all bytes of each word in which any is."""
    words = np.pad(mask, (0, -len(mask) % width)).reshape(-1, width)
    return np.asarray(words.any(axis=1)).repeat(width)[: len(mask)]


def _confirmed(rule: str, number: int, mask: Mask, operand: Operand) -> Confirmed:
    """Counts whole elements, since a changed value may keep some of its bytes."""
    words = _spread(mask, np.dtype(operand.dtype() or "uint32").itemsize)
    return Confirmed(rule, number, int(words.sum()), int(words.argmax()))
