from offtrace.tracer import Trace
from offtrace.tracer.api import notes
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model import effects
from offtrace.tracer.model.effects import Access
from offtrace.tracer.model.model import Model
from offtrace.tracer.model.opencl.builds import Builds
from offtrace.tracer.trace.batch import batches
from support import openmp
from support.scenes import CONTEXT, QUEUE, SOURCE, scene


def in_words(effect):
    match effect:
        case effects.Transfer(call, direction, section, source):
            sides = [(each.memory.name, *each.box.ranges) for each in (section, source) if each]
            return call.id, direction, *sides
        case effects.Launched(call, operands):
            return call, sorted((o.argument, o.memory.title, *o[1::2]) for o in operands)
    return type(effect).__name__, getattr(effect.call, "id", effect.call)


def effects_in(path):
    """They must be the same call by call as by batch."""
    with Trace(path) as trace:
        one, other = Model(trace), Model(trace)
        found = [in_words(effect) for call in trace.calls() for effect in one.effects(call)]
        assert found == [in_words(each) for batch in batches(trace) for each in other.scan(batch)]
    return found


def test_a_copy_has_both_sides_and_a_promise_does_not_decide_what_is_written(tmp_path):
    with scene(tmp_path / "t") as s:
        kernel, whole = s.kernel(s.program(), "blur"), s.buffer(256)
        fixed = s.make("clCreateBuffer", context=CONTEXT, size=64, flags=CL["CL_MEM_READ_ONLY"])
        region = {"buffer_create_type": CL["CL_BUFFER_CREATE_TYPE_REGION"]}
        part = s.make("clCreateSubBuffer", buffer=whole, buffer_create_info=[128, 64], **region)
        sides = {"src_buffer": fixed, "dst_buffer": part, "src_offset": 8, "dst_offset": 16}
        copy = s.call("clEnqueueCopyBuffer", command_queue=QUEUE, size=32, **sides)
        s.set(kernel, 0, part)
        s.set(kernel, 1, fixed)
        launch = s.launch(kernel)
    assert effects_in(tmp_path / "t")[-2:] == [
        (copy, "on device", ("buffer#3", (144, 176)), ("buffer#2", (8, 40))),
        (launch, [(0, "buffer#3", Access.READS, True), (1, "buffer#2", Access.WRITES, True)]),
    ]


def test_a_launch_reaches_the_shared_memory_that_it_was_told_of(opencl_trace):
    launches = [
        each[1] for each in effects_in(opencl_trace("svm_indirect")) if type(each[1]) is list
    ]
    assert {operand[0] for operands in launches for operand in operands} >= {0, effects.NO_ARGUMENT}


def test_a_map_type_is_only_a_promise(tmp_path_factory):
    found = effects_in(openmp.shared_trace(tmp_path_factory, "saxpy"))
    [operands] = [each[1] for each in found if type(each[1]) is list]
    assert sorted(operand[1:] for operand in operands) == [
        ("on_host", Access.MAY_WRITE, False),
        ("x[0:n]", Access.MAY_WRITE, True),
        ("y[0:n]", Access.MAY_WRITE, False),
    ]


def test_a_kernel_belongs_to_the_last_build_that_succeeded_before_it(tmp_path):
    with scene(tmp_path / "t") as s:
        program = s.program(options="-DFIRST")
        s.call("clBuildProgram", CL["CL_INVALID_BUILD_OPTIONS"], program=program, options="-bad")
        kernel = s.kernel(program, "blur")
        s.call("clBuildProgram", program=program, options="-DLATER")
    with Trace(tmp_path / "t") as trace:
        builds = Builds(trace).advance(len(trace))
        making = builds.making(program, builds.kernels[kernel].made)
        assert [call.args.get("options") for call in making] == [None, "-DFIRST"]


def test_a_saved_binary_leads_back_to_its_source(tmp_path):
    with scene(tmp_path / "t") as s:
        saved = notes.PROVIDES.new({"key": "binary 1"})
        s.call("clGetProgramInfo", program=s.program(options="-DSAVED"), notes=[saved])
        for key in ("binary 1", "binary 2"):
            warning = notes.WARNING.new({"text": "no source", "unless": key})
            s.make("clCreateProgramWithBinary", context=CONTEXT, notes=[warning])
    with Trace(tmp_path / "t") as trace:
        loads = trace.calls(functions=["clCreateProgramWithBinary"])
        recipe, none = map(Builds(trace).recipe_for, loads)
    assert (recipe.source, recipe.build.args["options"], none) == (SOURCE, "-DSAVED", None)
