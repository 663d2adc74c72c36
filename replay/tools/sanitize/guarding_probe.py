"""In the worker: runs launches one at a time, each with its guards filled."""

import contextlib
from collections.abc import Iterator

from offtrace.replay.backends.cuda.driver import DriverError, status_name
from offtrace.replay.backends.registry import API_OF
from offtrace.replay.backends.shared.changes import UnfitError
from offtrace.replay.engine.launch import Launch
from offtrace.replay.engine.run import DeviceError, Probe, Run, Stop
from offtrace.replay.tools.sanitize import guarding
from offtrace.replay.tools.sanitize.experiment import DeviceFault, Plan, Running
from offtrace.replay.tools.sanitize.stage import Stage
from offtrace.tracer.trace.call import Call


class GuardingProbe(Probe):
    """It reports nothing. Subclasses look at the launch in `_begin` and `_end`."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._stage: Stage | None = None
        self._guarding = contextlib.ExitStack()

    def waits_for(self, call: Call) -> bool:
        return True

    def before(self, run: Run, launch: Launch) -> None:
        with stopped_by_a_fault(run):
            launch.wait()
            if API_OF[launch.call.function] == "cuda":  # placing its guards may run the kernel
                run.send(Running(launch.call.id, (), None))
            guarded = self._guarding.enter_context(guarding.guarded(launch))
            self._stage = Stage(run, launch.call, guarded, self._plan)
            if any(kernel == launch.call.kernel for kernel, _ in self._plan.zeroed):
                self._stage.save_inputs()
            self._begin(run, launch, self._stage)
            self._stage.prepare({})

    def after(self, run: Run, launch: Launch) -> None:
        with stopped_by_a_fault(run), self._guarding:
            launch.wait()
            if self._stage:
                self._end(run, self._stage)
        self._stage = None

    def _begin(self, run: Run, launch: Launch, stage: Stage) -> None:
        pass

    def _end(self, run: Run, stage: Stage) -> None:
        pass


@contextlib.contextmanager
def stopped_by_a_fault(run: Run) -> Iterator[None]:
    """After a wild access, a GPU's context is of no more use."""
    try:
        yield
    except (DeviceError, UnfitError) as error:
        cause = error.__context__ or error
        run.send(
            DeviceFault(status_name(cause.status) if isinstance(cause, DriverError) else str(cause))
        )
        raise Stop from None
