"""Adds the rules of `record --sanitize`. See agent/opencl/host_watch.c for why."""

from dataclasses import replace

from offtrace.tracer.api import effects
from offtrace.tracer.api.vocabulary import Function


def _rules(function: Function, effect: effects.Effect) -> tuple[str, str]:
    """What runs before the call, and after it if it succeeds."""
    check = "check_transfers(t);"
    match effect:
        case effects.Finish(queue):
            return check, f"saw_queue_end(t, {queue}, ticket, true);"
        case effects.Wait(events) if count := function.params[events].count:
            return check, f"saw_events_end(t, {events}, {count});"
        case effects.Wait(event):
            return check, f"saw_events_end(t, &{event}, 1);"
        case effects.Poll(event, question, status, answer):
            asks = f"{question} == {status} && {answer}"
            has_ended = f"{asks} && *(int32_t *){answer} <= CL_COMPLETE"
            return f"if ({asks}) {check}", f"if ({has_ended}) saw_events_end(t, &{event}, 1);"
        case effects.Enqueue() if blocks := effect.blocking:
            ended = f"saw_queue_end(t, {effect.queue}, ticket, false);"
            return f"if ({blocks}) {check}", f"if ({blocks}) {ended}"
        case effects.Copy(_, effects.Host(address) | effects.Pointer(address)):
            size = "size" if "size" in function.params else "1"
            return f"end_watches_in(t, span({address}, {size}));", ""
        case effects.Launch() if function.role == "launch":
            return f"digest_lent_arguments(t, {effect.kernel});", ""
        case effects.Unmap() if effect.memory:
            return f"digest_lent(t, {effect.memory});", ""
        case effects.Create("buffer") if "host_ptr" in function.params:
            return "", "if (flags & CL_MEM_USE_HOST_PTR) add_lent(t, result, span(host_ptr, size));"
        case effects.Create("buffer") if "buffer" in function.params:
            return "", "add_part_of_lent(result, buffer);"
    return "", ""


def _made(function: Function) -> list[effects.Create]:
    is_new = function.result.effect == "new"
    return [effects.Create(function.result.names, "result")] * is_new


def with_host_watch(function: Function) -> Function:
    rules = [_rules(function, effect) for effect in (*function.does, *_made(function))]
    before, after = (" ".join(each[side] for each in rules).strip() for side in (0, 1))
    return replace(
        function,
        before=function.before + f"\nif (watches_host(t)) {{ {before} }}" * bool(before),
        after=function.after + f"\nif (watches_host(t) && !status) {{ {after} }}" * bool(after),
    )
