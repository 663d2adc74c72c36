"""OpenMP's launches with changes."""

import contextlib
import ctypes
import itertools
import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from offtrace.replay.backends.omp import launches
from offtrace.replay.backends.omp.launches import Launch
from offtrace.replay.backends.shared.changes import Changes, SourceFile, UnfitError
from offtrace.replay.backends.shared.values import value_bytes
from offtrace.replay.engine.region import Bytes, Region
from offtrace.tracer.api.omp.constants import NO_TEAMS, MapType
from offtrace.tracer.model.omp.items import Item
from offtrace.tracer.model.omp.names import place_of, variable_of

if TYPE_CHECKING:
    from offtrace.replay.backends.omp.rebuilt import Rebuilt

_GPU_THREADS = (256, 128, 512, 64, 1024, 32)
_GPU_TEAMS = (None, *(1 << power for power in (10, 12, 8, 14, 16, 6, 18)))
# The host plugin ignores a launch's numbers. Its kernels ask libomp, unless a clause tells them.
_CONTROLS = {
    "teams": [("omp_get_max_teams", "omp_set_num_teams")],
    "threads": [
        ("omp_get_teams_thread_limit", "omp_set_teams_thread_limit"),
        ("omp_get_max_threads", "omp_set_num_threads"),
    ],
}


def defines(source: SourceFile, kernel: str) -> bool:
    """A rebuilt program has all its kernels."""
    return True


def _is_on_host(launch: Launch) -> bool:
    return launch.s.images.kernel(launch.key)[1].is_for_host_plugin


def _has_teams(launch: Launch) -> bool:
    return launch.args.get("NumTeams", NO_TEAMS) != NO_TEAMS or "gridDim" in launch.args


@dataclass
class Variant:
    original: Launch
    changed: Launch
    changes: Changes
    privates: list[tuple[Bytes, bytes]]  # host memory that the launch copies, and its new bytes
    rebuilt: "Rebuilt | None"

    def run(self) -> int:
        """OpenMP has no device clock. No mapped data moves within this time."""
        with self._surroundings():
            lists = self.changed.lists_in_place()
            call = launches.prepared(self.changed.s, self.changed, lists)
            start = time.perf_counter_ns()
            declined, taken = call(), time.perf_counter_ns() - start
        if declined:
            raise UnfitError(
                f"the runtime declines {self.changed.call.kernel}, {self.changes.text}"
            )
        return taken

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        recorded = dict(vars(self.original))
        vars(self.original).update(vars(self.changed))
        with self._surroundings():
            yield
        vars(self.original).update(recorded)

    @contextlib.contextmanager
    def _surroundings(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            for memory, data in self.privates:
                stack.callback(np.copyto, memory, memory.copy())
                memory[:] = np.frombuffer(data, np.uint8)
            for old, new in self.rebuilt.globals_for(self.changed) if self.rebuilt else ():
                new.write(old.read())
                stack.callback(lambda old=old, new=new: old.write(new.read()))  # type: ignore[misc]
            libomp = ctypes.CDLL(None)
            for what, controls in _CONTROLS.items() if _is_on_host(self.original) else ():
                for getter, setter in controls if getattr(self.changes, what) else ():
                    usual = 1 if what == "teams" else libomp.omp_get_num_procs()
                    stack.callback(libomp[setter], libomp[getter]() or usual)
                    libomp[setter](getattr(self.changes, what))
            yield

    def settings(self) -> dict[str, Any]:
        args = self.changed.args
        teams = args.get("NumTeams", args.get("gridDim", [0])[0])
        threads = args.get("ThreadLimit", args.get("blockDim", [0])[0])
        return {"teams": max(teams, 0) or None, "threads": max(threads, 0) or None}

    def advice(self) -> list[str]:
        call, numbers = self.original.call, (self.changes.teams, self.changes.threads)
        names = ("num_teams", "thread_limit")
        clauses = " ".join(f"{name}({n})" for name, n in zip(names, numbers, strict=True) if n)
        where = place_of(call, self.original.items) or call.kernel
        return [f"give the target region at {where} the clauses {clauses}"] if clauses else []


class VariantBuilder:
    def __init__(self, launch: Launch) -> None:
        self._rebuilt: dict[object, Rebuilt] = {}  # by the recorded library

    def variant(self, launch: Launch, changes: Changes) -> Variant:
        changes.refuse(("--global", "--local"), "OpenMP has --teams and --threads instead")
        changes.refuse(
            ("--build-options",),
            "OpenMP's kernels are compiled ahead of time; compile the program again, and give it "
            "to `replay --source`",
        )
        if not _has_teams(launch):
            changes.refuse(
                ("--teams",),
                f"{launch.call.kernel} has no `teams` construct, so each team would run all of it",
            )
        args, fields = dict(launch.args), dict(launch.kernel_args)
        for flag, number, name, dimension in (
            ("--teams", changes.teams, "NumTeams", "gridDim"),
            ("--threads", changes.threads, "ThreadLimit", "blockDim"),
        ):
            if number and dimension in args:
                args[dimension] = [number, *args[dimension][1:]]
            elif number and name in args:
                args[name] = number
                fields |= {name: [number, *fields[name][1:]]} if fields else {}
            elif number:
                changes.refuse((flag,), f"{launch.call.function} passes no such number")
        rebuilt = self._load(launch, changes.source) if changes.source else None
        changed = replace(launch, items=list(launch.items), args=args, kernel_args=fields)
        privates = [each for which, text in changes.args for each in _set(changed, which, text)]
        if rebuilt:
            key = rebuilt.key_for(launch)
            changed.items = rebuilt.items_for(changed)
            args["HostPtr" if "HostPtr" in args else "func"] = key
        return Variant(launch, changed, changes, privates, rebuilt)

    def _load(self, launch: Launch, source: SourceFile) -> "Rebuilt":
        from offtrace.replay.backends.omp.rebuilt import Rebuilt

        _, library = launch.s.images.kernel(launch.key)
        if library not in self._rebuilt:
            self._rebuilt[library] = Rebuilt(launch.s, library, source)
        return self._rebuilt[library]

    def shapes(self, launch: Launch) -> list[Changes]:
        if not _has_teams(launch):
            return [Changes()]
        if not _is_on_host(launch):
            pairs = list(itertools.product(_GPU_TEAMS, _GPU_THREADS))
        else:
            cores = len(os.sched_getaffinity(0))
            counts = sorted({cores, *(1 << power for power in range(cores.bit_length()))})
            fitting = [
                pair for pair in itertools.product(counts, counts) if math.prod(pair) <= cores
            ]
            pairs = [*sorted(fitting, key=math.prod, reverse=True)]
        return [Changes(), *(Changes(teams=teams, threads=threads) for teams, threads in pairs)]


def _set(launch: Launch, which: str, text: str) -> Iterator[tuple[Bytes, bytes]]:
    """Changes a value among the items, or gives the change to a private copy's source."""
    places = [i for i, item in enumerate(launch.items) if item.type & MapType.TARGET_PARAM]
    names = [variable_of(launch.items[place]) or "" for place in places]
    index = int(which) if which.isdecimal() else names.index(which) if which in names else -1
    if not 0 <= index < len(places):
        listed = ", ".join(f"{i} {name}".strip() for i, name in enumerate(names))
        raise UnfitError(f"{launch.call.kernel} has no argument {which}; it has {listed or 'none'}")
    item: Item = launch.items[places[index]]
    dtype = item.array and item.array.dtype
    if item.is_value:
        recorded = item.base.to_bytes(8, "little")[: item.size or 8]
        value = int.from_bytes(value_bytes(which, text, recorded, dtype), "little")
        launch.items[places[index]] = replace(item, base=value, begin=value)
    elif item.type & MapType.PRIVATE:
        memory = Region(launch.s.memory.on_host(item.begin, item.size), item.size).read()
        yield memory, value_bytes(which, text, memory.tobytes(), None)
    else:
        raise UnfitError(f"argument {which} is mapped memory; --arg changes only values")
