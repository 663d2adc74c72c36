"""Made-up OpenCL runs, whose times, addresses and names are the same everywhere."""

import contextlib
import struct

import numpy as np

from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.composer import composing, made_up
from support.traces import TABLE, object_id

DEVICE, CONTEXT, QUEUE = map(object_id, ("device", "context", "queue"))
SIDE = 32
SOURCE = """\
// Two steps of a small filter.
kernel void blur(global const float *in, global float *out, int side) {
    int x = get_global_id(0), y = get_global_id(1);
    out[y * side + x] = 0.5f * (in[y * side + x] + in[x]);
}

kernel void scale(global float *data, float factor) {
    data[get_global_id(0)] *= factor;
}
"""

_FUNCTIONS = {function.name: function for function in TABLE.functions}
_NUMBERS = ("number", "enum", "flags", "handle", "address", "callback")
_TID = 4021


def memory_note(role, data):
    size = len(data)
    return {"note": role, "address": 0x7000, "shape": [size, 1, size, 1, size], "data": data}


class Scene:
    """Arguments that are left out are zero or NULL."""

    def __init__(self, composer):
        self.composer, self.now, self.device_free = composer, 1_000_000, 0
        self._serials, self._names, self._rows = {}, {}, []
        names = {"name": "Test GPU", "platform": "Test platform", "version": "3.0", "driver": "1"}
        composer.add_fact({"fact": "device", "api": "opencl", "object": DEVICE, **names})
        self.make("clCreateContext", num_devices=1, devices=[DEVICE], takes=40_000)
        self.make("clCreateCommandQueue", context=CONTEXT, device=DEVICE)

    def call(self, function, result=0, *, takes=1000, notes=(), fields=None, **args):
        params = _FUNCTIONS[function].params
        blank = {name: 0 if type_.kind in _NUMBERS else None for name, type_ in params.items()}
        fields = {
            "synthetic": False, "pid": _TID, "tid": _TID, "start_ns": self.now,
            "duration_ns": takes, "return_notes": notes,
            "kernel": self._names.get(args.get("kernel")),
            "status": result if _FUNCTIONS[function].status == "result" else 0,
            **(fields or {}),
        }  # fmt: skip
        self.now += (takes or 0) + 2000
        return self.composer.add_call(made_up(function, blank | args, result, **fields))

    def new_id(self, kind):
        self._serials[kind] = self._serials.get(kind, 0) + 1
        return object_id(kind, self._serials[kind])

    def make(self, function, **args):
        made = self.new_id(_FUNCTIONS[function].result.names)
        if "kernel_name" in args:
            self._names[made] = args["kernel_name"]
            args["notes"] = [{"note": "kernel", "object": made, "name": args["kernel_name"]}]
        if "kernel_name" not in _FUNCTIONS[function].params:
            args.pop("kernel_name", None)
        self.call(function, made, **args)
        return made

    def program(self, source=SOURCE, log="", options="-cl-fast-relaxed-math"):
        made = self.make("clCreateProgramWithSource", context=CONTEXT, count=1, strings=[source])
        notes = [{"note": "log", "text": log}] * bool(log)
        self.call("clBuildProgram", program=made, options=options, takes=300_000, notes=notes)
        return made

    def kernel(self, program, name):
        return self.make("clCreateKernel", program=program, kernel_name=name)

    def buffer(self, size):
        return self.make(
            "clCreateBuffer", context=CONTEXT, flags=CL["CL_MEM_READ_WRITE"], size=size
        )

    def set(self, kernel, index, value):
        """An int stands for a handle."""
        size, value = (8, [value, bytes(8)]) if isinstance(value, int) else (len(value), value)
        self.call("clSetKernelArg", kernel=kernel, arg_index=index, arg_size=size, arg_value=value)

    def _command(self, function, runs, **args):
        start = max(self.now + 500, self.device_free)
        self._rows.append((_TID, self.now, start - self.now, runs))
        self.device_free = start + runs
        return self.call(function, command_queue=QUEUE, **args)

    def launch(self, kernel, runs=50_000, **args):
        geometry = {"work_dim": 2, "global_work_size": [SIDE, SIDE], "local_work_size": [8, 8]}
        return self._command("clEnqueueNDRangeKernel", runs, kernel=kernel, **geometry, **args)

    def transfer(self, function, role, buffer, data, **args):
        takes = max(self.device_free - self.now, 0) + 12_000
        args |= {"buffer": buffer, "size": len(data), "ptr": 0x7000}
        return self._command(function, 8000, takes=takes, notes=[memory_note(role, data)], **args)

    def write(self, buffer, data):
        return self.transfer("clEnqueueWriteBuffer", "input", buffer, data, blocking_write=1)

    def read(self, buffer, data):
        return self.transfer("clEnqueueReadBuffer", "output", buffer, data, blocking_read=1)

    def finish(self):
        rows = np.array(self._rows, "<i8").tobytes()
        notes = [{"note": "times", "queue": QUEUE, "device": DEVICE, "rows": rows}]
        takes, self._rows = max(self.device_free - self.now, 0) + 1000, []
        self.call("clFinish", command_queue=QUEUE, takes=takes, notes=notes)

    def release(self, *objects):
        for each in objects:
            kind = TABLE.object_kind(each)
            name, param = {
                "buffer": ("MemObject", "memobj"),
                "queue": ("CommandQueue", "command_queue"),
            }.get(kind, (kind.title(), kind))
            self.call(f"clRelease{name}", **{param: each})


@contextlib.contextmanager
def scene(path, **meta):
    with composing(
        path, TABLE, meta={"command": ["./filter", "in.raw"], "timing": True, **meta}
    ) as new:
        made = Scene(new)
        yield made
        made.release(QUEUE, CONTEXT)


def small_filter(path, slowness=1, **meta):
    """Three frames through two kernels. It sends one frame twice, and one call fails."""
    y, x = np.mgrid[:SIDE, :SIDE].astype(np.float32)
    frames = [(x + y + frame).tobytes() for frame in (0, 1, 1)]
    with scene(path, **meta) as s:
        program = s.program(log="warning: unused variable 'edge'")
        blur, scale = s.kernel(program, "blur"), s.kernel(program, "scale")
        source, target = s.buffer(4096), s.buffer(4096)
        s.set(blur, 0, source)
        s.set(blur, 1, target)
        s.set(blur, 2, struct.pack("i", SIDE))
        s.set(scale, 0, target)
        for number, frame in enumerate(frames):
            s.write(source, frame)
            s.launch(blur, runs=(100_000 + 20_000 * number) * slowness)
            s.set(scale, 1, struct.pack("f", 0.5 + number))
            s.launch(scale, runs=40_000)
            result = x * (number + 1)
            result[20, 3] = np.nan if number == 2 else 3
            s.read(target, result.tobytes())
        s.finish()
        s.call("clSetKernelArg", CL["CL_INVALID_ARG_INDEX"], kernel=scale, arg_index=7)
        s.release(source, target, blur, scale, program)
    return path
