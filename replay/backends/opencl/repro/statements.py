"""Writes any call as a C statement, by the types in the table."""

from typing import Any

from offtrace.replay.backends.opencl.driver import FUNCTIONS
from offtrace.replay.backends.opencl.lowering.used_queues import UsedQueues
from offtrace.replay.backends.shared import c_text as c
from offtrace.replay.backends.shared.c_program import Program
from offtrace.replay.engine.run import UnreplayableError
from offtrace.tracer.analysis.naming import Names
from offtrace.tracer.api.opencl import OPENCL
from offtrace.tracer.api.opencl.types import ExtensionFunction
from offtrace.tracer.api.opencl.usm import USM
from offtrace.tracer.api.table import Table
from offtrace.tracer.api.vocabulary import Function, Type
from offtrace.tracer.trace.call import Call
from offtrace.tracer.trace.data import Data

_HANDLE_TYPES = {
    **{kind: f"cl_{kind}" for kind in ("context", "event", "sampler", "program", "kernel")},
    **dict.fromkeys(("buffer", "image", "pipe"), "cl_mem"),
    "device": "cl_device_id",
    "queue": "cl_command_queue",
}
_LIST_TYPES = {  # by the group of their keys
    "cl_command_queue_info": "cl_queue_properties",
    "cl_sampler_info": "cl_sampler_properties",
}
_ODD_LIST_TYPES = {
    "clCreateSubDevicesEXT": "cl_device_partition_property_ext",
    "clCreatePipe": "cl_pipe_properties",
}
_SPELLED_BYTES = 128
_NAMES = Names(Table.of([OPENCL]))


class Statements:
    def __init__(self, program: Program) -> None:
        self.program, self._table = program, program.trace.table
        self._made: set[int] = set()
        facts = (*program.trace.facts("device seen"), *program.trace.facts("device"))
        self._devices = {fact["object"]: fact["name"] for fact in facts if "object" in fact}
        self._chosen: list[str] = []
        self.used_queues = UsedQueues()

    def new(self, object_id: int) -> str:
        """Declares the object's variable."""
        self._made.add(object_id)
        return self.program.declare(_HANDLE_TYPES[self.kind(object_id)], self._name(object_id))

    def kind(self, object_id: int) -> str:
        return self._table.object_kind(object_id)

    def _name(self, object_id: int) -> str:
        return f"{self.kind(object_id)}{object_id >> 8}"

    def handle(self, object_id: int) -> str:
        if not object_id:
            return "NULL"
        if object_id not in self._made and self.kind(object_id) == "device":
            name = self._devices.get(object_id, "")
            choice = f"choose_device({c.string(name)}, {self._chosen.count(name)})"
            self.program.add(f"{self.new(object_id)} = {choice}")
            self._chosen.append(name)
        if object_id not in self._made:
            raise UnreplayableError(f"no call here makes {self._table.object_name(object_id)}")
        return self._name(object_id)

    def expression(self, call: Call, /, *, as_function: str = "", **given: str) -> str:
        """The `given` arguments are C already."""
        function = FUNCTIONS[call.function]
        self.used_queues.note(call)
        values = [
            given[name] if name in given else self._argument(call, name, type_)
            for name, type_ in function.params.items()
        ]
        name = as_function or function.name
        if isinstance(function, ExtensionFunction) and function.extension != USM.name:
            name = f'(({_pointer_type(function)})extension_function({values[0]}, "{name}"))'
        return f"{name}({', '.join(values)})"

    def issue(self, call: Call, result: str = "", /, **given: str) -> None:
        """`result` is a variable for what it returns, unless that is an object or a status."""
        about, text = FUNCTIONS[call.function], self.expression(call, **given)
        if about.result.effect == "new" and call.result:
            result = self.new(call.result)
        text = f"{result} = {text}" if result else text
        check = {"result": "CHECK({})", "errcode_ret": "CREATE({})"}.get(about.status, "{}")
        self.program.add(check.format(text))

    def _argument(self, call: Call, name: str, type_: Type) -> str:
        if name == "errcode_ret":
            return "&status"
        value = call.args[name]
        if name == "event" and type_.out:
            return f"&{self.new(value)}" if type(value) is int else "NULL"
        if type_.out or type_.kind == "callback" or name == "user_data":
            return "NULL"
        if type_.kind == "choice":
            type_ = type_.cases.get(call.args[type_.by], type_.element)
        if type_.kind == "properties" and value:
            list_type = _ODD_LIST_TYPES.get(call.function) or _LIST_TYPES.get(
                type_.names, type_.names
            )
            return c.array(list_type, [*self._properties(type_, value), "0", "0"])
        return self._value(type_, value)

    def _properties(self, type_: Type, words: list[int]) -> list[str]:
        items: list[str] = []
        for key, value in zip(words[::2], words[1::2], strict=True):
            field = type_.fields.get(name := _NAMES.enum(type_.names, key))
            items += name, self._value(field, value) if field else c.number(value)
        return items

    def _value(self, type_: Type, value: Any) -> str:
        if value is False:
            raise UnreplayableError("an argument points to memory that could not be read")
        if value is None or value == []:
            return "NULL"
        match type_.kind:
            case "enum":
                return _NAMES.enum(type_.names, int(value))
            case "flags":
                return _NAMES.flags(type_.names, int(value)).replace("|", " | ")
            case "handle":
                return self.handle(value)
            case "address":
                return self.program.pointer(value)
            case "string":
                return c.string(value)
            case "bytes":
                return self.data(value)
            case "pointer":
                return f"&{self._value(type_.element, value)}"
            case "struct":
                return self._struct(type_, value)
            case "array":
                items = [self._value(type_.element, item) for item in value]
                cast = "(void *)" * (type_.element.kind == "address")  # some take `const` ones
                return cast + c.array(_item_type(type_.element), items)
        return c.number(value)

    def _struct(self, type_: Type, values: list[Any]) -> str:
        fields = zip(type_.fields.items(), values, strict=True)
        given = (
            f".{name} = {self._value(field, value)}" for (name, field), value in fields if value
        )
        return f"(cl_{type_.names}){{{', '.join(given) or 0}}}"

    def data(self, data: Data, dtype: str = "") -> str:
        if self.program.holds_pointers(data):
            return self.program.copy_of_bytes(data)
        if len(data) > _SPELLED_BYTES:
            return self.program.inputs.pointer_to(data)
        return c.pointer_to(bytes(data), dtype)


def _pointer_type(function: Function) -> str:
    """The reader's headers may be older than the extension."""
    result, *params = (
        f"{'' if each.signed else 'u'}int{8 * each.size}_t"
        if each.kind in ("number", "enum", "flags")
        else "void *"
        for each in (function.result, *function.params.values())
    )
    return f"{result} (*)({', '.join(params)})"


def _item_type(item: Type) -> str:
    if item.kind == "handle":
        return _HANDLE_TYPES[item.names]
    return {"address": "void *", "string": "const char *"}.get(item.kind, "size_t")
