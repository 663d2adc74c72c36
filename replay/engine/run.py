"""One replay of one process, as replayers and probes see it."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Protocol

from offtrace.replay.engine.conditions import Conditions
from offtrace.replay.engine.findings import Findings
from offtrace.replay.engine.heartbeat import BEATS
from offtrace.replay.engine.host_memory import HostMemory
from offtrace.replay.engine.launch import Extent, Launch
from offtrace.replay.engine.messages import Send, Suspects
from offtrace.replay.engine.native.runs import NativeRuns
from offtrace.replay.engine.read_backs import ConfirmationPass, FirstPass, ReadBack, ReadBacks
from offtrace.replay.engine.region import Bytes
from offtrace.replay.engine.settings import Settings
from offtrace.tracer.trace.call import Annotation, Call
from offtrace.tracer.trace.reader import Trace


class UnreplayableError(Exception):
    """Says why the current call cannot be re-issued. It is reported, and the replay goes on."""


class DeviceError(Exception):
    """A driver returned an error. From a wait, that is how a GPU reports a kernel's fault."""


class Stop(BaseException):
    """Ends the replay of this process early. The reason has been reported."""


class Replayer(Protocol):
    """Re-issues one API's calls."""

    def step(self, step: int, call: Call) -> None:
        """Gets all the API's calls, inner ones too, at ENTERS and at RETURNS, or once if WHOLE."""

    def annotation(self, annotation: Annotation) -> None: ...

    def finish(self) -> None:
        """Waits for the work that is still under way."""

    def outstanding(self) -> Call | None:
        """A command that the program had not seen to complete when its trace ends."""

    def wait(self) -> bool:
        """Waits for the work so far. False if some is held back by a call that comes later."""

    def read(self, extent: Extent) -> Bytes | None:
        """As it is now, so wait first. None if this API has no such memory at present."""


class Run:
    def __init__(
        self,
        trace: Trace,
        process: int,
        options: Settings,
        probes: Sequence["Probe"],
        scratch: Path,
        suspects: Suspects,
        send: Send,
        heartbeat: memoryview,
    ) -> None:
        self.trace, self.process, self.options = trace, process, options
        self.send = send
        self.heartbeat = heartbeat  # count launches here, and name the call that is waited for
        self.scratch = Path(mkdtemp(dir=scratch))
        self.host = HostMemory()
        self.is_confirmation = bool(suspects)  # it only judges what differed in the first pass
        self.poison = options.poisons[self.is_confirmation]
        self.conditions = Conditions(trace)
        self.findings = Findings(send, silent=self.is_confirmation)
        checker = ConfirmationPass if suspects else FirstPass
        self.read_backs: ReadBacks = checker(
            options, self.conditions, scratch, suspects, self.findings, heartbeat
        )
        self.probes = [probe for probe in probes if probe.alters_results or not suspects]
        self.replayers: Sequence[Replayer] = ()
        # Their calls need no step, unless they fail or have notes.
        self.idle_functions: set[str] = set()
        self.active_steps = 0  # so far; queries and the setting of arguments do not count
        self.native_runs: NativeRuns | None = None  # a replayer may set this
        self.printing_call: int | None = None  # the first that builds recorded code with a printf
        self.read_backs.watchers = [partial(probe.came_back, self) for probe in self.probes]

    def beat(self) -> None:
        """Restarts the clock of --timeout, for a call that does several pieces of work."""
        self.heartbeat[BEATS] += 1


class Probe:
    """Watches or changes launches. It is pickled into the worker, and reports by `run.send`."""

    alters_results = False  # if so, it runs in the confirmation pass too
    sees_steps = False  # if so, `before_step` and `after_step` are called, which slows every call

    @property
    def replaces_code(self) -> bool:
        """Whether kernels run code that the user gave in place of the trace's."""
        return False

    def waits_for(self, call: Call) -> bool:
        """Whether to defer `before` and `after` until a launch that is held back can run."""
        return False

    def before(self, run: Run, launch: Launch) -> None:
        pass

    def after(self, run: Run, launch: Launch) -> None:
        """The launch has been issued, and may still be running."""

    def before_step(self, run: Run, step: int, call: Call) -> None:
        """The arguments are those of `Replayer.step`."""

    def after_step(self, run: Run, step: int, call: Call) -> None:
        pass

    def came_back(self, run: Run, read_back: ReadBack) -> None:
        """Called just before the read-back is checked."""

    def finish(self, run: Run) -> None:
        pass
