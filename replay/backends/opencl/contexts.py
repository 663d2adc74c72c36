"""Contexts and sub-devices."""

import contextlib
import ctypes
from collections.abc import Iterable

from offtrace.replay.backends.opencl.driver import RefusedError, words
from offtrace.replay.backends.opencl.objects import Context, DeviceObject
from offtrace.replay.backends.opencl.state import State
from offtrace.replay.engine.kinds import Adapted
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call


def distinct_devices(s: State, device_ids: Iterable[int]) -> list[DeviceObject]:
    """Several devices of the recording may have become one."""
    return list({(device := s.objects[id_]).handle: device for id_ in device_ids}.values())


def create_context(s: State, call: Call) -> None:
    devices = distinct_devices(s, call.args["devices"])
    handle = s.issue(
        call,
        properties=words([CL["CL_CONTEXT_PLATFORM"], devices[0].root.platform, 0]),
        num_devices=len(devices),
        devices=words(device.handle for device in devices),
    )
    s.objects.add(call, Context(handle, s.cl, devices))


def create_sub_devices(parameter: str, s: State, call: Call) -> None:
    part_ids, whole = call.args[parameter], s.objects[call.args["in_device"]]
    if not part_ids:
        return
    is_core = call.function == "clCreateSubDevices"
    room, count = ("num_devices", "num_devices_ret") if is_core else ("num_entries", "num_devices")
    parts = (ctypes.c_uint64 * 4096)()
    if is_core or s.devices.same_device:
        with contextlib.suppress(RefusedError):
            s.issue(call, out_devices=parts, **{room: len(parts), count: None})
    if not parts[len(part_ids) - 1]:
        how = "the device cannot be split as it was, so each part runs on all of it"
        s.findings.note(Adapted(how=how))
        parts[0] = 0
    for part_id, part in zip(part_ids, parts, strict=False):
        s.objects[part_id] = DeviceObject(part if parts[0] else whole.handle, whole.root)
