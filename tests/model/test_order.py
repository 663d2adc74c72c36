"""Happens-before, against a graph that has every edge of OpenCL's rules."""

import itertools
import random

import pytest

from offtrace.tracer import Trace
from offtrace.tracer.api.opencl.constants import CL
from offtrace.tracer.model.order import Order
from offtrace.tracer.trace.call import BESIDE, ENTERS, RETURNS, WHOLE, Annotation
from offtrace.tracer.trace.composer import made_up
from support import openmp

OUT_OF_ORDER = CL["CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE"]
FUNCTIONS = {
    "work": "clEnqueueReadBuffer",
    "marker": "clEnqueueMarkerWithWaitList",
    "barrier": "clEnqueueBarrierWithWaitList",
}


class Program:
    """A command's event is its call's id."""

    def __init__(self, *queue_flags):
        self.order, self.ids, self.commands = Order(), itertools.count(1), {}
        for queue, flags in enumerate(queue_flags):
            self.call("clCreateCommandQueue", queue, properties=flags)

    def call(self, function, result=0, point=WHOLE, **args):
        call = made_up(function, args, result, id=next(self.ids))
        args |= {"event": call.id} if function in FUNCTIONS.values() else {}
        call.args = args
        if command := self.order.step(point, call):
            self.commands[call.id] = command
        return call

    def enqueue(self, queue, waits=(), role="work", blocking=False):
        args = {"command_queue": queue, "event_wait_list": [*waits], "blocking_read": blocking}
        return self.commands[self.call(FUNCTIONS[role], **args).id]


@pytest.mark.parametrize("seed", range(60))
def test_random_programs(seed):
    rng = random.Random(seed)
    flags = [rng.choice([0, OUT_OF_ORDER]) for _ in range(3)]
    program, edges, host = Program(*flags), {}, set()
    queued, barriers, events, unset = [[], [], []], [[], [], []], [], []

    def ancestors(nodes):
        found, waiting = set(), list(nodes)
        while waiting:
            if (node := waiting.pop()) not in found:
                found.add(node)
                waiting += edges[node]
        return found

    def can_end(nodes):
        return ancestors(nodes).isdisjoint(unset)

    for _ in range(60):
        queue, dice = rng.randrange(3), rng.random()
        waits = rng.sample(events, min(rng.choice([0, 0, 1, 2]), len(events)))
        if dice < 0.05 and can_end(queued[queue]):
            program.call("clFinish", command_queue=queue)
            host |= {*queued[queue]}
        elif dice < 0.1 and can_end(waits):
            program.call("clWaitForEvents", event_list=waits)
            host |= {*waits}
        elif dice < 0.15:
            unset.append(event := 1000 + len(events))
            events.append(event)
            edges[event] = set()
            program.call("clCreateUserEvent", event)
        elif dice < 0.25 and unset:
            program.call("clSetUserEventStatus", event=unset[0])
            edges[unset.pop(0)] = set(host)
        else:
            role = rng.choice(["work"] * 6 + ["marker", "barrier"])
            follows_all = not flags[queue] or (role != "work" and not waits)
            before = {*waits, *host, *(queued[queue] if follows_all else barriers[queue])}
            blocking = role == "work" and rng.random() < 0.05 and can_end(before)
            call = program.enqueue(queue, waits, role, blocking).call
            edges[call] = before
            queued[queue].append(call)
            events.append(call)
            barriers[queue] += [call] * (role == "barrier")
            host |= {call} if blocking else set()
    for event in unset:
        program.call("clSetUserEventStatus", event=event)
        edges[event] = set(host)
    for call, command in program.commands.items():
        earlier = {each for each, other in program.commands.items() if other.precedes(command)}
        assert earlier == ancestors(edges[call]) & program.commands.keys()


def test_a_finish_covers_only_what_was_enqueued_before_it_began():
    program = Program(0, 0)
    first = program.enqueue(0)
    finish = program.call("clFinish", point=ENTERS, command_queue=0)
    second, during = program.enqueue(0), program.enqueue(1)
    program.order.step(RETURNS, finish)
    after = program.enqueue(1)
    assert first.precedes(after)
    assert first.is_unordered_with(during)
    assert second.is_unordered_with(after)


def test_a_callback_or_a_poll_tells_the_host_of_a_completion():
    program = Program(OUT_OF_ORDER)
    notified, polled, running = (program.enqueue(0) for _ in range(3))
    program.order.step(BESIDE, Annotation(1, 0, 0, [{"note": "notified", "event": notified.call}]))
    status = CL["CL_EVENT_COMMAND_EXECUTION_STATUS"]
    for command, answer in ((polled, "CL_COMPLETE"), (running, "CL_RUNNING")):
        program.call(
            "clGetEventInfo", event=command.call, param_name=status, param_value=[CL[answer]]
        )
    last = program.enqueue(0)
    assert [each.precedes(last) for each in (notified, polled, running)] == [True, True, False]


def test_rounds_between_barriers_do_not_grow_the_clocks():
    program = Program(OUT_OF_ORDER)
    for _ in range(200):
        for _ in range(4):
            program.enqueue(0)
        last = program.enqueue(0, role="barrier")
    assert len(last.after) == 4


def test_openmp_constructs_are_ordered_as_they_ran(tmp_path_factory):
    order = Order()
    with Trace(openmp.shared_trace(tmp_path_factory, "nowait_depend")) as trace:
        commands = list(filter(None, itertools.starmap(order.step, trace.steps())))
    assert any(command.deferred for command in commands)
    assert commands[0].precedes(commands[-1])
    assert not commands[-1].precedes(commands[0])
