"""In the worker: stops at the first launch that makes a NaN or an infinity, or is passed one."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Literal, NamedTuple, NoReturn

import numpy as np

from offtrace.replay.backends.shared.changes import Changes
from offtrace.replay.engine.kinds import Finding
from offtrace.replay.engine.launch import (
    Launch,
    OpenEnded,
    Operand,
    Value,
    Watch,
    Watchable,
    title_of,
)
from offtrace.replay.engine.picking import is_named
from offtrace.replay.engine.pixels import Places, places_in
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.run import Probe, Run, Stop, UnreplayableError
from offtrace.replay.tools.edit.variant_builders import VariantBuilders
from offtrace.replay.tools.find_nan import findings
from offtrace.replay.tools.find_nan.scan import NonFinite, non_finite_in, non_finite_scalar
from offtrace.replay.tools.find_nan.tensors import looks_like_floats, non_finite_in_pool
from offtrace.tracer.analysis.text import counted
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.symbols import short_name

_HARMLESS = 0.7311  # no kernel is likely to treat it specially

Contents = dict[int, Bytes]  # by the operands' keys


class _Found(NamedTuple):
    """Values that are not finite, and where they are."""

    key: int  # an operand's, or the position of an argument that is passed by value
    title: str
    elements: NonFinite
    is_scalar: bool = False
    grid: Places | None = None  # of an image or a Fortran array

    @property
    def has_nan(self) -> bool:
        return bool(np.isnan(self.elements.values).any())

    def __str__(self) -> str:
        value = self.elements.values[0]
        return f"{value} in {'' if self.is_scalar else f'{self.place} of '}{self.title}"

    @property
    def place(self) -> str:
        """Of the first one."""
        dtype, basis, places, _ = self.elements
        if self.grid:
            return self.grid.place(int(places[0]) * np.dtype(dtype).itemsize, dtype)
        element = "element" if basis == "declared" else f"what looks like {dtype} element"
        return f"{element} {places[0]}"


class NanFinder(Probe):
    def __init__(
        self, allowed: Sequence[str], is_partial: bool, types: Mapping[int, str] | None = None
    ) -> None:
        """`allowed` has globs for the kernels that make such values on purpose.

        A partial trace lacks some of the program's launches: a window, an attach or a capsule.
        `types` has those that `reduce` saw before it blanked the data, by the operands' keys.
        """
        self._allowed, self._is_partial = allowed, is_partial
        self._types = types or {}
        self._builders = VariantBuilders()
        self._operands: dict[int, Operand] = {}
        self._before: Contents = {}
        self._watch: Watch | None = None
        self._seen: set[int] = set()  # keys of the operands of earlier launches
        self._excused: set[int] = set()  # keys of those that an allowed kernel may have fed
        self._said: set[Hashable] = set()

    def before(self, run: Run, launch: Launch) -> None:
        call, self._before, self._watch = launch.call, {}, None
        self._seen.update(self._operands)
        # Of two arguments with the same memory, the one that the kernel writes comes last.
        in_order = sorted(launch.operands(), key=lambda each: each.declared_access != "read")
        self._operands = {each.key: each for each in in_order if each.writable}
        if any(is_named(call.kernel or "", pattern) for pattern in self._allowed):
            self._excused.update(self._operands)
            return
        try:
            launch.wait()
        except UnreplayableError as error:
            finding = findings.NotSearched(launch=f"launch {call.launch}", why=str(error))
            run.findings.skip(call.id, finding, taints=False)
            return
        if isinstance(launch, Watchable):
            self._watch = launch.watch()
        else:
            self._before = self._contents()
        if self._is_new(findings.Searched):
            run.send(findings.Searched())

    def after(self, run: Run, launch: Launch) -> None:
        if self._watch and any(_scan_one(run, *each) for each in self._watch.changes()):
            self._before = self._watch.inputs()
        if not self._before:
            return
        launch.wait()
        call, after = launch.call, self._contents()
        changes = self._scan(run, after, self._before)
        # In a pool, old NaNs may belong to other arrays, and finding them is slow.
        is_pool = any(isinstance(each, OpenEnded) for each in self._operands.values())
        if not (left := changes if is_pool else self._scan(run, after)):
            return
        scalars = [found for value in launch.values() if (found := _scan_value(value))]
        if is_pool:
            changes = [self._with_float_inputs(new, bool(scalars)) for new in changes]
        made = [new for new in changes if new.elements.basis != "unknown"]
        for new in changes:
            if new.elements.basis == "unknown" and self._is_new(new.key):
                finding = findings.PossibleNan(launch=_title(call), nan=str(new))
                run.findings.skip(call.id, finding, taints=False)
        stored = [old for old in self._scan(run, self._before) if old.elements.basis != "unknown"]
        given = [*scalars, *stored]
        self._report_earlier(run, call, stored)
        if made and not given:
            _blame_kernel(run, call, made[0], "from finite inputs")
        new_nan = next((new for new in made if new.has_nan), None)
        if new_nan and not any(old.has_nan for old in given):
            nans = new_nan._replace(elements=new_nan.elements.nans())
            _blame_kernel(run, call, nans, f"from inputs with no NaN but {given[0]}")
        if given and (own := self._made_without(run, launch, given, after, left)):
            _blame_kernel(run, call, own, f"even when run again without the {given[0]}")
        if made and (scalar := next((s for s in scalars if s.has_nan or not stored), None)):
            _blame_argument(run, call, scalar, made[0])
        if made:
            if any(old.key in self._excused for old in stored):
                self._excused.update(new.key for new in made)
            if self._is_new(findings.PassedOnNan):
                nan, source = str(made[0]), str(stored[0])
                run.findings.note(findings.PassedOnNan(launch=_title(call), nan=nan, source=source))

    def _with_float_inputs(self, new: _Found, has_scalar: bool) -> _Found:
        """An array that is all NaN has no neighbours to show its type, so the inputs must."""
        others = (data for key, data in self._before.items() if key != new.key)
        if has_scalar or any(map(looks_like_floats, others)):
            return new._replace(elements=new.elements._replace(basis="guessed"))
        return new

    def _contents(self) -> Contents:
        return {key: operand.read() for key, operand in self._operands.items()}

    def _scan(self, run: Run, contents: Contents, old: Contents | None = None) -> list[_Found]:
        """With `old`, only the values that are new."""
        found = []
        for key, operand in self._operands.items():
            if old and key in self._types and not operand.dtype():
                elements = non_finite_in(contents[key], self._types[key], old[key])
            else:
                elements = _scan_one(run, operand, old[key] if old else None, contents[key])
            if elements:
                found.append(_Found(key, title_of(operand), elements, grid=places_in(operand)))
        return found

    def _report_earlier(self, run: Run, call: Call, stored: list[_Found]) -> None:
        """A launch that the trace lacks may have made these."""
        old = next((each for each in stored if each.key not in self._excused), None)
        if self._is_partial and old and self._is_new(findings.EarlierNan):
            elements = old.elements.nans() if old.has_nan else old.elements
            finding = findings.EarlierNan(
                memory=old.title,
                state="NaN" if old.has_nan else "infinite",
                start=_title(call) if old.key in self._seen else "the trace",
                element=int(elements.places[0]),
                place=old._replace(elements=elements._replace(basis="declared")).place,
            )
            run.findings.skip(call.id, finding, taints=False)

    def _made_without(
        self, run: Run, launch: Launch, given: list[_Found], after: Contents, left: list[_Found]
    ) -> _Found | None:
        """Runs the launch again with numbers in place of the `given`, and then undoes that."""
        values = {value.position: np.frombuffer(value.data, np.uint8) for value in launch.values()}
        inputs, arguments = dict(self._before), []
        for old in given:
            if old.is_scalar:
                cleaned = old.elements.replaced_in(values[old.key], _HARMLESS)
                arguments.append((str(old.key), f"uint8:{','.join(map(str, cleaned))}"))
            else:
                inputs[old.key] = old.elements.replaced_in(inputs[old.key], _HARMLESS)
        self._load(inputs)
        run.beat()
        self._builders.variant(launch, Changes(args=tuple(arguments))).run()
        made = self._scan(run, self._contents(), inputs)
        self._load(after)
        real = {each.key: each.elements.places for each in left}
        for new in made:
            both = new.elements.only(np.isin(new.elements.places, real.get(new.key, ())))
            if len(both.places) and both.basis != "unknown":
                return new._replace(elements=both)
        return None

    def _load(self, contents: Contents) -> None:
        for key, data in contents.items():
            self._operands[key].write(data)

    def _is_new(self, subject: Hashable) -> bool:
        is_new = subject not in self._said
        self._said.add(subject)
        return is_new


def _scan_one(run: Run, operand: Operand, old: Bytes | None, data: Bytes) -> NonFinite | None:
    dtype, named = operand.dtype(), run.options.tolerance.dtype
    is_image = len(operand.layout) > 1
    if not (is_image or "float" in (dtype or "")):
        dtype = named or dtype
    if (is_image or named) and "float" not in (dtype or ""):
        return None  # it is known to hold integers
    if isinstance(operand, OpenEnded) and not dtype:
        return non_finite_in_pool(data, operand.likely_dtype, old)
    return non_finite_in(data, dtype, old)


def _scan_value(value: Value) -> _Found | None:
    elements = non_finite_scalar(np.frombuffer(value.data, np.uint8), value.dtype)
    title = f"argument {value.position}" + (f" ({value.name})" if value.name else "")
    return elements and _Found(value.position, title, elements, is_scalar=True)


def _title(call: Call) -> str:
    return f"launch {call.launch} ({short_name(call.kernel)})"


def _blame_kernel(run: Run, call: Call, new: _Found, inputs: str) -> NoReturn:
    more = len(new.elements.places) - 1
    others = f" and {counted(more, 'other')}" if more else ""
    finding = findings.MadeNan(launch=_title(call), nan=str(new), others=others, inputs=inputs)
    _stop(run, call, new, new, finding)


def _blame_argument(run: Run, call: Call, scalar: _Found, new: _Found) -> NoReturn:
    finding = findings.NanArgument(
        value=str(scalar.elements.values[0]),
        argument=scalar.title,
        launch=_title(call),
        nan=str(new),
    )
    _stop(run, call, scalar, new, finding)


def _stop(run: Run, call: Call, found: _Found, new: _Found, finding: Finding) -> NoReturn:
    origin: Literal["kernel", "argument"] = "argument" if found.is_scalar else "kernel"
    run.send(findings.NanPlace(new.key, new.elements.dtype, int(new.elements.places[0])))
    where = found.title, int(found.elements.places[0]), str(found.elements.values[0])
    run.send(findings.FirstNan(call.launch, call.kernel, call.id, *where, str(finding), origin))
    run.findings.mismatch(call.id, finding)
    raise Stop
