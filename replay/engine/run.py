"""One replay of one process, as the APIs' replayers see it."""

from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Protocol

from offtrace.replay.engine import job as jobs
from offtrace.replay.engine.findings import Findings
from offtrace.replay.engine.host_memory import HostMemory
from offtrace.replay.engine.read_backs import ConfirmationPass, FirstPass, ReadBacks
from offtrace.replay.engine.supervision import Send
from offtrace.tracer.trace.call import Aside, Call
from offtrace.tracer.trace.reader import Trace


class UnreplayableError(Exception):
    """Says why the current call cannot be re-issued. It is reported, and the replay goes on."""


class Stop(BaseException):
    """Ends the replay of this process early. The reason has been reported."""


class Replayer(Protocol):
    """`offtrace.replay.<api>.replayer.Replayer` is one of these, and is made from a `Run`."""

    def step(self, step: int, call: Call) -> None:
        """Gets all the API's calls, inner ones too, at ENTERS and at RETURNS, or once if WHOLE."""

    def aside(self, aside: Aside) -> None: ...

    def finish(self) -> None:
        """Waits for the work that is still under way."""


class Run:
    def __init__(self, trace: Trace, job: jobs.Job, send: Send, pulse: memoryview) -> None:
        self.trace, self.process, self.options = trace, job.process, job.options
        self.send = send
        self.pulse = pulse  # count launches here, and name the call that is waited for
        self.scratch = Path(mkdtemp(dir=job.scratch))
        self.host = HostMemory()
        self.is_second = bool(job.suspects)  # it only judges what differed the first time
        self.poison = jobs.SECOND_POISON if self.is_second else jobs.POISON
        self.findings = Findings(send, silent=self.is_second)
        opinion = ConfirmationPass if self.is_second else FirstPass
        self.read_backs: ReadBacks = opinion(job, self.findings, pulse)
        self.probes = [p for p in job.options.probes if p.alters_results or not self.is_second]
        self.read_backs.watchers = [partial(probe.came_back, self) for probe in self.probes]

    def beat(self) -> None:
        """Starts the clock of --timeout again, for a call that does several pieces of work."""
        self.pulse[jobs.BEATS] += 1
