"""Writes the C wrapper of a function from its entry in the table."""

from collections.abc import Iterator

from offtrace.tracer.api.effects import Bind, Finish, Wait
from offtrace.tracer.api.vocabulary import Api, Function, Type

SLOTS = 6
_WORD_KINDS = ("number", "enum", "flags", "address")

Lines = Iterator[str]


def c_type(type_: Type) -> str:
    match type_.kind:
        case "void":
            return "void"
        case "number" | "enum" | "flags":
            return f"{'' if type_.signed else 'u'}int{8 * type_.size}_t"
        case "float":
            return "float" if type_.size == 4 else "double"
        case "string":
            return "const char *"
        case "properties":
            return "const uint64_t *"
        case "struct":
            return f"struct {type_.names}"
        case "pointer" | "array":
            return f"{c_type(type_.element)} *"
    return "void *"


def kind_constant(object_kind: str) -> str:
    return f"KIND_{object_kind.upper().replace('-', '_')}"


def declared_params(function: Function) -> list[str]:
    return [f"{c_type(type_)} {name}" for name, type_ in function.params.items()]


def pointer_type(function: Function, name: str = "") -> str:
    params = ", ".join(map(c_type, function.params.values())) or "void"
    return f"{c_type(function.result)} (*{name})({params})"


def is_hot(function: Function) -> bool:
    """Whether launch loops call it: to launch, set an argument, query or count references."""
    effects = {type_.effect for type_ in function.params.values() if type_.kind == "handle"}
    is_frequent = function.label or function.role == "query" or effects - {"use"}
    return function.role == "launch" or bool(effects and is_frequent)


def has_stack(function: Function) -> bool:
    """Whether each call gets the host's stack. Cheap, frequent calls get it only if they fail."""
    return function.role == "launch" or not (function.role == "query" or is_hot(function))


def _only_waits(function: Function) -> bool:
    effects = [isinstance(effect, Finish | Wait) for effect in function.does]
    return bool(effects) and all(effects) and function.role != "query"


def _only_binds(function: Function) -> bool:
    """Such a call learns nothing from other threads' calls, so its return need not follow them."""
    return [type(effect) for effect in function.does] == [Bind]


def wrapper(function: Function, api: Api) -> Lines:
    """The recording function, and for each slot an entry point that passes it the real one."""
    name, result = function.name, c_type(function.result)
    params, names = declared_params(function), list(function.params)
    attributes = "noinline, flatten" if is_hot(function) else "noinline"
    yield f"static __attribute__(({attributes})) {result} record_{name}("
    yield f"    {', '.join([*params, pointer_type(function, 'real')])})\n{{"
    yield from (f"    {line}" for line in _body(function, api) if line)
    yield "}"
    yield from synthetic_call(function)
    for slot in range(SLOTS):
        real = f"slots[FUNCTION_{name}][{slot}].real"
        yield f"static {result} wrap_{name}_{slot}({', '.join(params) or 'void'}) {{"
        if function.tally:
            yield f"if ({function.tally})"
            yield f"    return (({pointer_type(function)}){real})({', '.join(names)});"
        yield f"return record_{name}({', '.join([*names, real])}); }}"
    entries = ", ".join(f"wrap_{name}_{slot}" for slot in range(SLOTS))
    yield f"void *const wrappers_of_{name}[SLOTS] = {{{entries}}};"


def _body(function: Function, api: Api) -> Lines:
    call = (function.perform or f"real({', '.join(function.params)})") + ";"
    returns_value = function.result.kind != "void"
    call = f"{c_type(function.result)} result = {call}" if returns_value else call
    finish = ["return result;" if returns_value else "return;"]
    chosen = "false"
    yield f"KEEP_IN_A_SEGMENT(FUNCTION_{function.name});"
    yield function.prologue
    if function.role == "launch" or function.count:
        chosen = "counted == LAST_OF_WINDOW"
        kernel = f"selects_kernels() ? {function.kernel_name or 'NULL'} : NULL"
        count = function.count or f"count_launch({kernel})"
        yield f"const LaunchCount counted = counts_launches() ? {count} : UNCOUNTED;"
        finish.insert(0, f"if (counted) end_counted_launch(counted, {function.status or 'false'});")
    yield "Frame frame;"
    yield f"Thread *t = enter(&frame, FUNCTION_{function.name}, real, {chosen});"
    yield from ("if (!t) {", function.idle_before, call)
    yield "forget_object(result);" if function.result.effect == "new" else ""
    yield from (function.idle_after, *finish, "}")
    yield from _snapshot(function, api)
    yield function.expand
    # Only now, or the note would go to one of the synthetic calls.
    missing = "is_mid_run(t) && put_missing(t)" if function.prepare else "false"
    yield f"const bool missing = {missing};"
    yield from _entry(function)
    layer = "true" if function.role == "layer" else "false"
    stack = "take_stack(t)" if has_stack(function) else "0"
    yield f"const uint32_t stack_number = {stack};"
    yield f"entered(t, &frame, real, {function.label or 0}, stack_number, {layer});"
    if _only_waits(function):
        yield "const Waiting waiting = outermost == t ? begin_waiting(t) : (Waiting){0};"
    yield call
    yield "if (outermost == t) end_waiting(t, waiting);" if _only_waits(function) else ""
    yield f"returned(t, &frame, {'false' if _only_binds(function) else 'true'});"
    yield from _return(function, api)
    yield "" if has_stack(function) else "if (unlikely(status)) put_stack_note(t);"
    yield "leave(t, &frame, status);"
    yield function.epilogue
    yield "if (unlikely(missing)) expire_contents();"
    if function.conclude:
        yield "else if (!status && is_mid_run(t)) {"
        yield "const bool ends = rolls(t) && begin_ending_segment(t);"
        yield f"if (ends || {chosen} || checks_every_launch(t)) {{"
        yield f"t->writing = true; {function.conclude} t->writing = false; }}"
        yield "if (ends) end_segment(t); }"
    yield from finish


def _snapshot(function: Function, api: Api) -> Lines:
    """Before a call's own record, the synthetic ones that it depends on."""
    yield "if (is_mid_run(t)) {"
    if api.snapshot_handle:
        yield "const uintptr_t synthetic_result = t->synthetic_result;"
        for name, type_ in function.params.items():
            yield from () if type_.out else _snapshot_handles(type_, name, api.snapshot_handle)
        yield "t->synthetic_result = synthetic_result;"
    if function.prepare:
        yield f"if (!is_synthetic(t)) {{ {function.prepare} }}"
    yield "}"


def _snapshot_handles(type_: Type, value: str, rule: str) -> Lines:
    match type_.kind:
        case "handle":
            yield f"{rule}(t, {value}, {kind_constant(type_.names)});"
        case "struct":
            for name, field in type_.fields.items():
                yield from _snapshot_handles(field, f"({value}).{name}", rule)
        case "pointer" | "array" if each := [
            *_snapshot_handles(type_.element, f"{value}[i]", rule)
        ]:
            count = type_.count or 1
            yield f"if ({value} && are_readable(t, {value}, {count}, sizeof *{value}))"
            yield f"for (size_t i = 0; i < (size_t)({count}); i++) {{"
            yield from (*each, "}")


def synthetic_call(function: Function) -> Lines:
    """Its declaration, and then its body."""
    params = ", ".join(["Thread *t", "const void *result", *declared_params(function)])
    arguments = ", ".join([*function.params, "(void *)return_synthetic_result"])
    yield f"void synthetic_{function.name}({params})"
    yield "{ begin_synthetic(t, (uintptr_t)result);"
    yield f"  record_{function.name}({arguments}); end_synthetic(t); }}"


def _entry(function: Function) -> Lines:
    yield f"put_array(t, {len(function.params)});"
    for name, type_ in function.params.items():
        if type_.out:
            yield f"const bool gave_{name} = {name};"
            yield f"put_unwritten(t, gave_{name});"
        elif type_.kind == "handle":  # the rules need not look it up again
            yield f"__attribute__((unused)) Object *const object_of_{name} ="
            yield from _put(type_, name)
        else:
            yield from _put(type_, name)
    for name, type_ in function.params.items():
        if type_.out and type_.spare:
            yield f"{c_type(type_.element)} spare_{name} = 0;"
            yield f"if (!{name} && ({type_.spare})) {name} = &spare_{name};"
    yield function.before


def _return(function: Function, api: Api) -> Lines:
    status = function.status if function.status in ("result", "") else f"*{function.status}"
    yield function.amend
    yield f"const int32_t status = {function.failure or status or 0};"
    yield from _register(function.result, "result", api)
    for name in function.outputs:
        if registration := list(_register(function.params[name], name, api)):
            yield f"if (gave_{name} && !status) {{"
            yield from registration
            yield "}"
    yield f"put_array(t, {1 + len(function.outputs)});"
    yield from _put(function.result, "result")
    for name in function.outputs:
        written = f"gave_{name}" if name == function.status else f"gave_{name} && !status"
        yield f"if ({written}) {{"
        yield from _put(function.params[name], name)
        yield f"}} else put_unwritten(t, gave_{name});"
    yield function.after


def _register(type_: Type, value: str, api: Api) -> Lines:
    """Gives ids to the objects in an output. Describing them writes notes, so this comes first."""
    match type_.kind:
        case "handle" if type_.effect in ("new", "found"):
            kind, describe = kind_constant(type_.names), api.objects[type_.names]
            known = f"is_made({value}, {kind})"
            made = f"new_object({value}, {kind})"
            yield f"if ({value}{f' && !{known}' if type_.effect == 'found' else ''})"
            yield f"    {describe}(t, {made});" if describe else f"    {made};"
        case "pointer":
            yield from _register(type_.element, f"*{value}", api)
        case "array" if each := list(_register(type_.element, f"{value}[i]", api)):
            yield f"for (size_t i = 0; i < (size_t)({type_.count}); i++) {{"
            yield from each
            yield "}"
        case "choice":
            for key, case in type_.cases.items():
                if lines := list(_register(case, _cast(case, value), api)):
                    yield f"if ({type_.by} == {key}) {{"
                    yield from lines
                    yield "}"


def _cast(type_: Type, value: str) -> str:
    return f"(({c_type(type_)}){value})"


def _put(type_: Type, value: str) -> Lines:
    match type_.kind:
        case "void":
            yield "put_nil(t);"
        case "number" | "enum" | "flags":
            yield f"put_{'int' if type_.signed else 'uint'}(t, {value});"
        case "float":
            yield f"put_float(t, {value});"
        case "address" | "callback":
            yield f"put_address(t, {value});"
        case "handle":
            yield f"put_handle(t, {value}, {kind_constant(type_.names)});"
        case "string":
            yield f"put_program_string(t, {value}, {type_.count or 0});"
        case "bytes":
            yield f"put_program_data(t, {value}, {type_.count});"
        case "argument":
            yield f"{{ Object *object = object_in(t, {value}, {type_.count});"
            yield f"if (object && {type_.spare}) {{ put_array(t, 2); put_uint(t, object->id); }} }}"
            yield f"put_small_data(t, {value}, {type_.count});"
        case "properties":
            yield f"put_properties(t, {value});"
        case "struct":
            yield f"put_array(t, {len(type_.fields)});"
            for name, field in type_.fields.items():
                yield from _put(field, f"({value}).{name}")
        case "pointer":
            yield f"if (can_follow(t, {value}, 1, sizeof *{value})) {{"
            yield from _put(type_.element, f"*{value}")
            yield "}"
        case "array" if type_.element.kind == "handle":
            yield f"put_handles(t, {value}, {type_.count}, {kind_constant(type_.element.names)});"
        case "array" if type_.element.kind in _WORD_KINDS and type_.element.size == 8:
            yield f"put_words(t, {value}, {type_.count}, {int(type_.element.signed)});"
        case "array":
            yield f"if (can_follow(t, {value}, {type_.count}, sizeof *{value})) {{"
            yield f"put_array(t, {type_.count});"
            yield f"for (size_t i = 0; i < (size_t)({type_.count}); i++) {{"
            yield from _put(type_.element, f"{value}[i]")
            yield "make_room(t); } }"
        case "choice":
            yield f"switch ({type_.by}) {{"
            for labels, case in _grouped_cases(type_):
                yield f"{labels} {{"
                yield from _put(case, _cast(case, value))
                yield "break; }"
            yield "}"


def _grouped_cases(type_: Type) -> Iterator[tuple[str, Type]]:
    remaining = dict(type_.cases)
    while remaining:
        case = next(iter(remaining.values()))
        keys = [key for key, other in remaining.items() if other == case]
        yield " ".join(f"case {key}:" for key in keys), case
        for key in keys:
            del remaining[key]
    yield "default:", type_.element
