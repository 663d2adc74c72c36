"""Calls that take host memory, or hand it out."""

from collections import Counter
from collections.abc import Callable

from offtrace.replay.backends.opencl.recorded import captured, input_of, own_input, own_output
from offtrace.replay.backends.opencl.repro.completions import Completions, Place
from offtrace.replay.backends.opencl.repro.statements import Statements
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.engine.addresses import Span
from offtrace.replay.engine.region import Region
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.trace.call import Call, Note

_SHAPES = ("Buffer", "BufferRect", "Image")
_MAKERS = ("Buffer", "BufferWithProperties", "Image", "ImageWithProperties", "Image2D", "Image3D")


class Transfers:
    def __init__(self, out: Statements, completions: Completions) -> None:
        self._out, self._program, self._completions = out, out.program, completions
        self._mappings: dict[tuple[int, int], list[tuple[Place, Span | None]]] = {}
        self._retained: Counter[int] = Counter()
        self._svm: dict[int, Span] = {}
        self._row_arrays: set[int] = set()  # images whose layers are their rows
        self.handlers: dict[str, Callable[[Call], None]] = {
            **{f"clCreate{what}": self._create for what in _MAKERS},
            **{f"clEnqueueWrite{what}": self._write for what in _SHAPES},
            **{f"clEnqueueRead{what}": self._read for what in _SHAPES},
            "clEnqueueMapBuffer": self._map,
            "clEnqueueMapImage": self._map,
            "clEnqueueUnmapMemObject": self._unmap,
            "clRetainMemObject": self._retain,
            "clReleaseMemObject": self._release,
            "clEnqueueSVMUnmap": self._unmap_svm,
            "clEnqueueSVMMemcpy": self._copy_svm,
            "clEnqueueSVMMigrateMem": self._migrate_svm,
            "clEnqueueSVMFree": self._enqueue_free,
            "clSVMAlloc": self._allocate,
        }

    def _source(self, call: Call, note: Note) -> str:
        """The data file itself where that will do, so that nothing can overwrite it too soon."""
        program, region = self._program, Region.of(note)
        if self._completions.is_filling(note) or program.relocated.find(region.address):
            self._completions.load(note)
            return program.pointer(region.address, region.extent)
        if (
            call.note("held")
            or region.padded_extent != region.size
            or program.holds_pointers(note["data"])
        ):
            program.add(
                f"{program.declare('char *', f'source{call.id}')} = {program.copy_of(note)}"
            )
            return f"source{call.id}"
        return program.inputs.pointer_to(note["data"])

    def _create(self, call: Call) -> None:
        address, note = call.args["host_ptr"], own_input(call)
        if (call.args.get("image_desc") or [0])[0] == CL["CL_MEM_OBJECT_IMAGE1D_ARRAY"]:
            self._row_arrays.add(call.result)
        if not address or self._program.relocated.find(address):
            if note:
                self._program.load(note)
            self._out.issue(call)
        elif call.args["flags"] & CL["CL_MEM_USE_HOST_PTR"]:
            self._out.issue(call, host_ptr=self._program.copy_of(captured(note)))
        else:
            self._out.issue(call, host_ptr=self._source(call, captured(note)))

    def _write(self, call: Call) -> None:
        note = input_of(self._program.trace, call)
        source = self._source(call, note)
        pointer = c.plus(source, call.args["ptr"] - note["address"])
        self._completions.enqueue(call, Place(source), ptr=pointer)

    def _read(self, call: Call) -> None:
        if call.duration_ns is None and "size" in call.args:
            region = Region(call.args["ptr"], call.args["size"])
        else:
            region = Region.of(captured(own_output(call)))
        target = self._program.pointer(region.address, region.extent)
        pointer = c.plus(target, call.args["ptr"] - region.address)
        self._completions.enqueue(call, Place(target), ptr=pointer)

    def _map(self, call: Call) -> None:
        program, region = self._program, Region.of(captured(call.note("mapped")))
        owner, given = call.args.get("buffer") or call.args["image"], {}
        place = Place(program.declare("char *", f"mapped{call.id}"))
        if "image" in call.args:  # the driver chooses the pitches
            rows, slices = (
                program.declare("size_t", f"{p}_pitch{call.id}") for p in ("row", "slice")
            )
            given = {"image_row_pitch": f"&{rows}", "image_slice_pitch": f"&{slices}"}
            rows = f"{slices} ? {slices} : {rows}" if owner in self._row_arrays else rows
            sizes = c.number(region.width), c.number(region.rows), rows, c.number(region.slices)
            place = Place(place.pointer, f"ROWS({', '.join(sizes)}, {slices})")
        self._completions.enqueue(call, place, place.pointer, **given)
        window = (
            None if given else program.open_window(region.address, region.extent, place.pointer)
        )
        self._mappings.setdefault((owner, call.result), []).append((place, window))

    def _unmap(self, call: Call) -> None:
        mappings = self._mappings.get((call.args["memobj"], call.args["mapped_ptr"]))
        if not mappings:
            raise UnreplayableError("no call here makes its mapping")
        place, window = mappings.pop()
        if note := own_input(call):
            self._completions.load(note, place)
        self._completions.enqueue(call, place, mapped_ptr=place.pointer)
        if window:
            self._program.close_window(window)

    def _retain(self, call: Call) -> None:
        self._out.issue(call)
        self._retained[call.args["memobj"]] += 1

    def _release(self, call: Call) -> None:
        """A mapping that is left open goes with its object."""
        self._out.issue(call)
        self._retained[owner := call.args["memobj"]] -= 1
        if self._retained[owner] < 0:
            for key in [key for key in self._mappings if key[0] == owner]:
                for window in filter(None, (window for _, window in self._mappings.pop(key))):
                    self._program.close_window(window)

    def _unmap_svm(self, call: Call) -> None:
        if note := own_input(call):
            self._completions.load(note)
        self._completions.enqueue(call)

    def _allocate(self, call: Call) -> None:
        if call.result:
            name = self._program.declare("char *", f"svm{call.id}")
            self._out.issue(call, "", name)
            self._program.add(f"CHECK({name} ? CL_SUCCESS : CL_MEM_OBJECT_ALLOCATION_FAILURE)")
            window = self._program.open_window(call.result, call.args["size"], name, stored=True)
            self._svm[call.result] = window

    def forget_svm(self, address: int) -> None:
        if window := self._svm.pop(address, None):
            self._program.close_window(window)

    def _enqueue_free(self, call: Call) -> None:
        if call.args["pfn_free_func"]:  # the program's function calls clSVMFree
            self._out.issue(call, "clEnqueueMarkerWithWaitList")
            return
        self._out.issue(call)
        for address in call.args["svm_pointers"] or ():
            self.forget_svm(address)

    def _copy_svm(self, call: Call) -> None:
        program, args = self._program, call.args
        source = None if own_input(call) else program.in_window(args["src_ptr"], args["size"])
        source = source or self._source(call, input_of(self._program.trace, call))
        target = program.pointer(args["dst_ptr"], args["size"])
        place = Place(source if call.note("held") and not own_output(call) else target)
        self._completions.enqueue(call, place, dst_ptr=target, src_ptr=source)

    def _migrate_svm(self, call: Call) -> None:
        pointers = map(self._program.pointer, call.args["svm_pointers"])
        self._out.issue(call, svm_pointers=c.array("const void *", pointers))
