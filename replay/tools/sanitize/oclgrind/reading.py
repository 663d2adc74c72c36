"""Turns Oclgrind's reports on one launch into findings, and gives known findings their lines."""

import posixpath
import re
from collections.abc import Sequence

from offtrace.replay.backends.opencl.oclgrind import UNIT_NAME
from offtrace.replay.backends.opencl.standalone import Contents, Pointer, StandaloneLaunch
from offtrace.replay.backends.opencl.unordered import code_of
from offtrace.replay.tools.sanitize.oclgrind.log import Entry, Step
from offtrace.replay.tools.sanitize.report import Finding, Rule, Severity
from offtrace.replay.tools.sanitize.session import Session, title_of_launch
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.api.opencl.preprocessor import NEWLINE
from offtrace.tracer.trace.stacks import Site

_LEAST_GUARD = 1 << 14  # the replay would have seen a nearer read, if a result depended on it
_LINE_CHARACTERS = 120
# With an atomic and one of these, work-items can order their accesses unknown to Oclgrind.
_ORDERING = re.compile(r"mem_fence|work_item_fence|atom\w*(xchg|exchange|load|store)|memory_order")
_ARRAY_ADVICE = {
    "local": "Compare the array's size, or the size given to clSetKernelArg, with the local size.",
    "private": "Compare the index with the array's size.",
}


class Reading:
    def __init__(self, session: Session, call: int, launch: StandaloneLaunch) -> None:
        self._session, self._launch = session, launch
        self._call = session.trace.call(call)
        # A finding stands for the later launches of its kernel that repeat it.
        earlier = (each for each in session.findings if each.call <= call)
        self._known = [each for each in earlier if each.kernel == self._call.kernel]
        self._texts = {UNIT_NAME.format(i): unit.source for i, unit in enumerate(launch.units)}
        for unit in launch.units:
            for file in unit.includes["files"] if unit.includes else ():
                self._texts[posixpath.basename(file["path"])] = file["text"]
        self._code = code_of(list(self._texts.values()), launch.kernel)

    def locate_unwritten_read(self, position: int, entries: Sequence[Entry]) -> None:
        """That argument's memory was cut off where its unwritten bytes begin."""
        reads = [
            each
            for each in entries
            if each.kind == "read" and each.offset >= 0
            if (memory := self._memory(each)) and memory.position == position
        ]
        for finding in self._findings("uninitialised-read", position) if reads else ():
            self._locate(finding, min(reads, key=lambda each: each.offset).steps[0])

    def report_unset_values(self, entries: Sequence[Entry]) -> None:
        """All global memory was written there, so they come from local or private memory."""
        first = next((each for each in entries if each.kind == "unset"), None)
        if first and not self._known:
            use = (
                "stores a value that comes from"
                if first.text.startswith("Uninitialized value")
                else "depends on"
            )
            message = f"{use} local or private memory that nobody wrote"
            advice = "Set each variable before its first use; local memory starts undefined too."
            finding = Finding("uninitialised-read", "warning", self._call.id, message, advice)
            self._add(finding, None, first.steps[0])

    def report(self, entries: Sequence[Entry], fenced: Sequence[Entry] | None) -> None:
        """Each kind of fault is reported once for each memory.

        `fenced` are those of a run in which every barrier had both fences, if there was one.
        """
        lasting = [each for each in fenced or () if each.kind == "race"]
        seen: set[object] = set()
        order = ("write", "read-only", "read", "divergence", "race", "unaligned")
        for entry in sorted([*lasting, *entries], key=lambda each: order.index(each.kind)):
            if entry.kind == "race" and _is_atomic_peek(entry.steps):
                continue
            memory = self._memory(entry)
            key = entry.kind, memory.position if memory else entry.space, entry.offset < 0
            if key in seen:
                continue
            seen.add(key)
            if entry.kind in ("read", "write"):
                self._stray_access(entry, memory)
            elif entry.kind == "race":
                is_in_group = entry.steps[0].group == entry.steps[1].group
                is_ordered = is_in_group and fenced is not None and entry not in lasting
                self._race(entry, memory, lacks_only_fence=is_ordered)
            elif entry.kind == "divergence":
                self._divergence(entry)
            elif entry.kind == "read-only":
                for known in self._findings("read-only-write")[-1:]:
                    self._locate(known, entry.steps[0])
            elif breakdown := self._breakdown():
                self._explain(breakdown, "an access is not aligned", entry.steps[0])

    def _memory(self, entry: Entry) -> Contents | None:
        memories = self._launch.memories
        is_given = entry.space in ("global", "constant") and 0 < entry.memory <= len(memories)
        return memories[entry.memory - 1] if is_given else None

    def _findings(self, rule: Rule, position: int | None = None) -> list[Finding]:
        """With a position, those about that argument or another with the same memory."""
        given = self._launch.arguments
        value = None if position is None else given.get(position)
        aliases = [i for i in given if isinstance(value, Pointer) and given[i] == value]
        mine = (each for each in self._known if position is None or each.argument in aliases)
        return [each for each in mine if each.rule == rule]

    def _breakdown(self) -> Finding | None:
        mine = (each for each in self._known if each.call == self._call.id)
        return next((each for each in mine if each.rule in ("crash", "hang")), None)

    def _explain(self, breakdown: Finding, cause: str, step: Step) -> None:
        if not breakdown.kernel_site:
            breakdown.message += f": {cause}"
            self._locate(breakdown, step)

    def _place(self, step: Step) -> tuple[Site | None, str | None]:
        """The line, and its text if that is certain."""
        if not step.line:
            return None, None
        name = posixpath.basename(step.file)
        text = self._texts.get(name, "")
        lines = [] if re.search(r"#\s*(line\s|\d)", text) else NEWLINE.split(text)
        line = "".join(lines[step.line - 1 : step.line]).strip()
        file = None if name.startswith(UNIT_NAME.partition("{")[0]) else name
        shortened = line[:_LINE_CHARACTERS] + "…" * (len(line) > _LINE_CHARACTERS)
        return Site(function=None, file=file, line=step.line), shortened or None

    def _locate(self, finding: Finding, step: Step) -> None:
        if not finding.kernel_site:
            finding.kernel_site, finding.kernel_line = self._place(step)

    def _add(self, finding: Finding, memory: Contents | None, step: Step) -> None:
        """Unwritten memory or a divergence explains what follows, and an error a like warning."""
        finding.message = f"{title_of_launch(self._call)} {finding.message}"
        if memory:
            finding.argument, finding.object = memory.position, memory.name
            finding.allocated_by = memory.allocated_by
        self._locate(finding, step)
        same = self._findings(finding.rule, finding.argument)
        if any(
            each.kernel_site == finding.kernel_site for each in same
        ):  # as `+=` reads and writes
            return
        causes = (
            each
            for each in self._known
            if each.severity == "error"
            if each.rule == "uninitialised-read"
            or (each.rule == finding.rule == "kernel-race" and not each.other_kernel_site)
            or (each.rule == finding.rule == "out-of-bounds" and finding.severity == "warning")
        )
        if cause := next(causes, None):
            self._session.add(finding, cause=cause)
            return
        self._session.add(finding)
        self._known.append(finding)

    def _stray_access(self, entry: Entry, memory: Contents | None) -> None:
        step, breakdown = entry.steps[0], self._breakdown()
        known = self._findings("out-of-bounds", memory.position) if memory else []
        known = [each for each in known if ((each.offset or 0) < 0) == (entry.offset < 0)]
        for each in known:
            if each.access == entry.kind:
                self._locate(each, step)
        if known:
            return
        is_far = False
        if memory and memory.image:
            size = "x".join(str(each) for each in memory.image.extent if each > 1) or "1"
            where = f"outside of {memory.argument}, {memory.name} of {size} pixels"
            advice = "Let the work-items beyond the image's width and height return."
        elif memory:
            distance = max(-entry.offset, entry.offset - len(memory.data))
            side = "before the start" if entry.offset < 0 else "past the end"
            subject = f"{memory.argument}, {memory.name} of {counted(len(memory.data), 'byte')}"
            where = f"at offset {entry.offset:,}, {side} of {subject}"
            advice, is_far = "Check the index and its bounds test.", distance >= _LEAST_GUARD
        elif entry.space in _ARRAY_ADVICE:
            where, advice = f"outside of a {entry.space} array", _ARRAY_ADVICE[entry.space]
        elif breakdown and not entry.memory:
            self._explain(breakdown, f"it {entry.kind}s through a null pointer", step)
            return
        else:
            where, advice = "outside of every argument", "Check the pointer and its index."
        is_certain = is_far or breakdown or (entry.kind == "write" and self._is_exact(memory))
        severity: Severity = "error" if is_certain else "warning"
        doubt = "; no result was seen to depend on that" * (
            not is_certain and entry.kind == "read" and bool(memory)
        )
        message = f"{entry.kind}s {where}, in {self._item(step)}{doubt}"
        finding = Finding("out-of-bounds", severity, self._call.id, message, advice)
        finding.access = "read" if entry.kind == "read" else "write"
        finding.offset = entry.offset if memory and not memory.image else None
        self._add(finding, memory, step)
        self._fold_breakdown(finding)

    def _is_exact(self, memory: Contents | None) -> bool:
        """Where the driver chooses the local size, it may have chosen another than Oclgrind had."""
        has_groups = re.search(r"get_(local|group|num)_", self._code)
        return bool(self._launch.local_size or (memory and memory.image)) or not has_groups

    def _fold_breakdown(self, cause: Finding) -> None:
        if (breakdown := self._breakdown()) and cause in self._known:
            self._session.fold(breakdown, cause)
            self._known.remove(breakdown)

    def _item(self, step: Step) -> str:
        dimensions = len(self._launch.global_size)
        ids = ", ".join((step.item or step.group).split(",")[:dimensions])
        noun = "work-item" if step.item else "work-group"
        return f"{noun} {ids}" if dimensions == 1 else f"{noun} ({ids})"

    def _race(self, entry: Entry, memory: Contents | None, *, lacks_only_fence: bool) -> None:
        writer, other = sorted(entry.steps[:2], key=lambda step: not step.writes)
        verb = "updates" if other.is_atomic else "writes" if other.writes else "reads"
        where = f"{entry.space} memory"
        if memory:
            where = f"offset {entry.offset:,} of {memory.argument}, {memory.name}"
        message = (
            f"has a race on {where}: {self._item(writer)} writes what {self._item(other)} {verb}"
        )
        fence = f"CLK_{'LOCAL' if entry.space == 'local' else 'GLOBAL'}_MEM_FENCE"
        others = "use an atomic, or give each work-item its own element to write"
        if lacks_only_fence:
            message += f", and the barrier between them lacks {fence}"
            advice = "Add that flag. Many devices do not need it, but OpenCL does."
        elif writer.group == other.group:
            message += ", with no barrier between"
            advice = f"Put barrier({fence}) between them, {others}."
        else:
            message += ", in another work-group"
            advice = f"No barrier orders work-groups, so split the kernel in two, {others}."
        is_volatile = all("volatile" in each.instruction for each in (writer, other))
        has_lock = entry.space != "local" and "atom" in self._code and _ORDERING.search(self._code)
        is_deliberate = bool(has_lock or (is_volatile and writer.group == other.group))
        message += "; the kernel may order them itself" * is_deliberate
        # As in a flood fill, where an item that misses the mark only repeats some work.
        is_mark = entry.space == "global" and verb == "reads" and writer.stores_constant
        message += "; it stores a constant, so the order may not matter" * is_mark
        severity: Severity = "warning" if is_deliberate or lacks_only_fence or is_mark else "error"
        finding = Finding("kernel-race", severity, self._call.id, message, advice)
        finding.other_kernel_site, finding.other_kernel_line = self._place(other)
        self._add(finding, memory, writer)

    def _divergence(self, entry: Entry) -> None:
        what = "an async copy" if "copy" in entry.text.splitlines()[0] else "a barrier"
        if found := re.search(r"Only (\d+) out of (\d+)", entry.text):
            how = f"only {found[1]} of a work-group's {found[2]} work-items reach it"
        else:
            how = "the work-items of a group reach different ones"
        advice = (
            "Every work-item of a group must reach it. Move it out of the branch or loop, and do "
            "not return before it."
        )
        finding = Finding(
            "kernel-race", "error", self._call.id, f"diverges at {what}: {how}", advice
        )
        self._add(finding, None, entry.steps[0])
        self._fold_breakdown(finding)


def _is_atomic_peek(steps: Sequence[Step]) -> bool:
    """A loop around a compare-and-swap begins with a plain read, on purpose."""
    return any(each.is_atomic for each in steps) and not any(each.writes for each in steps)
