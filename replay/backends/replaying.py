"""The engine's ways to start a worker, with the backends plugged in."""

from functools import partial
from typing import TYPE_CHECKING

from offtrace.replay.backends.registry import BACKENDS, apis_called
from offtrace.replay.backends.shared.devices import Device
from offtrace.replay.engine import runner, verdict
from offtrace.replay.engine.messages import Send
from offtrace.replay.engine.supervision import supervise
from offtrace.tracer.errors import OfftraceError

if TYPE_CHECKING:
    from offtrace.replay.engine.run import Replayer, Run

_LISTING_SECONDS = 60


def _open_replayers(run: "Run") -> dict[str, "Replayer"]:
    if run.is_confirmation:
        from offtrace.replay.backends.ordering import OrderFollower

        run.probes.insert(0, OrderFollower())
    return {api: BACKENDS[api].replayer(run) for api in apis_called(run.trace, run.process)}


replay_trace = partial(verdict.replay_trace, _open_replayers)
run_probes = partial(runner.run_probes, _open_replayers)


def list_devices() -> list[Device]:
    """Asks in a worker, since a broken driver may crash when it is loaded."""
    devices: list[Device] = []
    ending = supervise(
        _send_devices,
        devices.append,
        lambda _call, lasted, _idle: "no answer" if lasted > _LISTING_SECONDS else None,
    )
    if fault := ending.crash or ending.stall:
        raise OfftraceError(
            f"a driver failed while listing its devices ({fault}); find which with `clinfo`, and "
            "repair or remove it"
        )
    return devices


def _send_devices(send: Send, _heartbeat: memoryview) -> None:
    for backend in BACKENDS.values():
        for device in backend.devices():
            send(device)
