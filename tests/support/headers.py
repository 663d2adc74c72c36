"""Has the C compiler compare an API's table with its headers, which are the authority."""

import re

from offtrace.tracer.agent.wrappers import c_type
from support.commands import run

INTEGER, POINTER, REAL = 1, 5, 8  # of __builtin_classify_type


def faults(api, includes, type_names, *, flags=(), spare_const=()):
    """What the table gets wrong, as sorted messages.

    `type_names` gives the C type of each kind of object and each struct. `spare_const` lists the
    inputs whose declarations leave out `const`.
    """
    compiler = ("cc", "-w", "-xc", *flags)
    text = run(*compiler, "-E", "-P", "-", input=includes, check=True).stdout
    found, claims = [], []
    for function in api.functions:
        declared = _declaration(text, function.name)
        if declared is None:
            found.append(f"{function.name}: not in the headers")
            continue
        if list(declared) != list(function.params):
            found.append(f"{function.name}: the parameters are {', '.join(declared)}")
            continue
        for name, type_ in function.params.items():
            where, c = f"{function.name}.{name}", declared[name]
            checks = list(_checks(type_, c, type_names))
            if type_.kind in ("pointer", "array", "bytes") and name not in spare_const:
                is_const = f"__builtin_types_compatible_p({c}, const typeof(*({c})0) *)"
                checks.append((f"{is_const} != {int(type_.out)}", "input or output"))
            if (type_.kind == "callback") != ("(*" in c.replace(" ", "")):
                found.append(f"{where}: callback")
            if type_.kind in ("enum", "flags") and c in api.constants and c != type_.names:
                found.append(f"{where}: group")
            claims += [(claim, f"{where}: {what}") for claim, what in checks]
        arguments = ", ".join(f"*(typeof({c}) *)0" for c in declared.values())
        returned = _checks(function.result, f"typeof({function.name}({arguments}))", type_names)
        claims += [(claim, f"{function.name}: result {what}") for claim, what in returned]
    for group in api.constants.values():
        claims += [(f"{name} == {value}", f"{name}: value") for name, value in group.items()]
    source = includes + "".join(f'\n_Static_assert({claim}, "{say}");' for claim, say in claims)
    errors = re.findall("error: (.*)", run(*compiler, "-fsyntax-only", "-", input=source).stderr)
    refuted = (re.sub(r'static assertion failed: "|["\\]', "", error) for error in errors)
    return sorted({*found, *refuted})


def _declaration(text, function):
    """The parameters' C types by name."""
    declaration = re.search(rf"\b{function}\s*\(((?:[^()]|\([^()]*\))*)\)[^;{{}}]*[;{{]", text)
    if not declaration:
        return None
    params = {}
    for param in re.findall(r"(?:[^,()]|\([^()]*\))+", declaration[1]):
        if param.strip() not in ("", "void"):
            named = re.search(r"\(\s*\*\s*(\w+)", param) or re.search(r"(\w+)\s*(\[\])?\s*$", param)
            c = param[: named.start(1)] + re.sub(r"^\s*\[\]", "*", param[named.end(1) :])
            params[named[1]] = " ".join(c.split())
    return params


def _checks(type_, c, type_names):
    """Claims about the C type `c`, and what each is about."""
    value = f"(*(typeof({c}) *)0)"
    kind = f"__builtin_classify_type({value})"
    match type_.kind:
        case "void":
            yield f"__builtin_types_compatible_p({c}, void)", "type"
        case "number" | "enum" | "flags":
            yield f"{kind} == {INTEGER} && sizeof({c}) == {type_.size}", "size"
            yield f"((typeof({c}))-1 < (typeof({c}))0) == {int(type_.signed)}", "sign"
        case "float":
            yield f"{kind} == {REAL} && sizeof({c}) == {type_.size}", "size"
        case "handle":
            yield f"__builtin_types_compatible_p({c}, {type_names[type_.names]})", "object"
        case "string":
            yield f"__builtin_types_compatible_p({c}, const char *)", "type"
        case "properties":
            yield f"sizeof(*{value}) == 8", "size"
        case "pointer" | "array":
            yield from _checks(type_.element, f"typeof({value}[0])", type_names)
        case "struct":
            yield f"__builtin_types_compatible_p({c}, {type_names[type_.names]})", "type"
            yield from _layout(type_, type_names)
        case _:
            yield f"{kind} == {POINTER}", "type"
            for case in type_.cases.values():
                if case.item and case.item.kind == "struct":
                    yield from _layout(case.item, type_names)


def _layout(struct, type_names):
    theirs = type_names[struct.names]
    ours = f"struct {{ {' '.join(f'{c_type(t)} {name};' for name, t in struct.fields.items())} }}"
    yield f"sizeof({ours}) == sizeof({theirs})", "struct size"
    for name, field in struct.fields.items():
        yield f"__builtin_offsetof({ours}, {name}) == __builtin_offsetof({theirs}, {name})", name
        for claim, what in _checks(field, f"typeof((({theirs} *)0)->{name})", type_names):
            yield claim, f"{name} {what}"
