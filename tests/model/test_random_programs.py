"""The quick ways through a batch against call-by-call ones, on programs that misuse objects."""

import random
from collections import Counter

import numpy as np
import pytest

from offtrace.tracer import Trace
from offtrace.tracer.analysis import check
from offtrace.tracer.model.effects import Launched
from offtrace.tracer.model.lifetimes import Lifetimes
from offtrace.tracer.model.loops import LAUNCH, RELEASE, USE, with_single_uses
from offtrace.tracer.model.model import Model
from offtrace.tracer.trace import composer
from offtrace.tracer.trace.batch import batches
from support.scenes import scene


def random_program(path, seed, steps=400):
    dice = random.Random(seed)
    with scene(path) as s:
        program = s.program()
        kernels, buffers = [s.kernel(program, "blur")], [s.buffer(64)]
        for action in dice.choices(range(11), [2, 2, 1, 1, 2, 2, 20, 20, 20, 2, 2], k=steps):
            kernel, buffer = dice.choice(kernels[-3:]), dice.choice(buffers[-3:])
            data = bytes([dice.randrange(2)]) * 64
            match action:
                case 0:
                    kernels.append(s.kernel(program, dice.choice(["blur", "scale"])))
                case 1:
                    buffers.append(s.buffer(64))
                case 2:
                    s.call("clRetainKernel", kernel=kernel)
                case 3 if seed % 2:
                    kernels.append(s.make("clCloneKernel", source_kernel=kernel))
                case 4 | 5:
                    s.release(kernel if action == 4 else buffer)
                case 6 | 7:
                    s.set(kernel, dice.randrange(3), buffer if action == 6 else data[:4])
                case 8:
                    s.launch(kernel)
                case 9 | 10:
                    (s.write if action == 9 else s.read)(buffer, data)
    return path


def random_library(path, seed, steps=150):
    """It makes a kernel for each launch. Now and then, another call comes in between."""
    dice = random.Random(seed)
    with scene(path) as s:
        program, buffers = s.program(), [s.buffer(64), s.buffer(64)]

        def stray(kernel):
            buffer, data = dice.choice(buffers[-2:]), bytes([dice.randrange(1, 3)]) * 64
            match dice.randrange(16):
                case 0:
                    s.release(buffer)
                    buffers.append(s.buffer(64))
                case 1 | 2 | 3:
                    dice.choice([s.write, s.write, s.read])(buffer, data)
                case 4:
                    s.set(kernel, dice.randrange(2), dice.choice([buffer, data[:4]]))
                case 5:
                    s.call(dice.choice(["clRetainKernel", "clReleaseKernel"]), kernel=kernel)

        for _ in range(steps):
            kernel = s.kernel(program, dice.choice(["blur", "scale"]))
            for index in range(2):
                s.set(kernel, index, dice.choice(buffers[-2:]))
                stray(kernel)
            for _ in range(dice.choice([0, 1, 1, 1, 1, 2])):
                s.launch(kernel)
                stray(kernel)
            s.release(kernel)
    return path


@pytest.mark.parametrize("seed", range(4))
def test_check_finds_the_same_without_its_short_cuts(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(composer, "_BLOCK_RECORDS", 101)
    with Trace(random_library(tmp_path / "t", seed)) as trace:
        quick = check.check(trace)
        monkeypatch.setattr(check, "Model", lambda trace, _detail: Model(trace))
        monkeypatch.setattr(check, "uncounted_kinds", lambda _trace: ())
        assert quick == check.check(trace)
    assert {"use-after-release", "unused-transfer"} <= {each.rule for each in quick.findings}


def test_a_kernel_for_one_launch_leaves_only_its_uses():
    steps = [(1, 0, 7), (2, 0, 8), (1, 1, 9), (1, LAUNCH, 0), (2, LAUNCH, 0), (1, RELEASE, 0)]
    rows = np.array([(call, *step) for call, step in enumerate(steps)])
    left = with_single_uses(rows, np.array([]), lambda _kernel: False)
    assert left[:, 1:].tolist() == [[1, USE, 7], [2, 0, 8], [1, USE - 1, 9], [2, LAUNCH, 0]]


@pytest.fixture(params=range(4))
def trace(request, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(composer, "_BLOCK_RECORDS", 101)
        path = random_program(tmp_path / "t", request.param)
    with Trace(path) as opened:
        assert len(opened.index.blocks) > 4
        yield opened


def _launches(effects):
    return [
        (each.call, sorted((o.argument, o.memory.key, o.access) for o in each.operands))
        for each in effects
        if isinstance(each, Launched)
    ]


def test_launches_have_the_same_memory(trace):
    one, other = Model(trace), Model(trace)
    expected = _launches(effect for call in trace.calls() for effect in one.effects(call))
    assert _launches(effect for batch in batches(trace) for effect in other.scan(batch)) == expected


def test_the_same_uses_are_late(trace):
    references, expected = Counter(), set()
    for call in trace.calls():
        value = call.args.get("arg_value")
        named = [call.args.get(name) for name in ("kernel", "source_kernel", "buffer", "memobj")]
        for key in filter(None, [*named, isinstance(value, list) and value[0]]):
            if references[key] <= 0:
                expected.add((call.id, key))
            references[key] += ("Retain" in call.function) - ("Release" in call.function)
        references[call.result] += 1
    lifetimes = Lifetimes(with_uses=True)
    found = {
        (batch.columns.id[use.position], use.object_id)
        for batch in batches(trace)
        for use in lifetimes.advance(batch)
    }
    assert found == expected != set()
