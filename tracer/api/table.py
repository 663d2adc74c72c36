"""All the APIs as one numbered table, in the plain form that a trace carries."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgpack

from offtrace.tracer.api.vocabulary import Api, Function, Type

_PLAIN_FIELDS = ("size", "signed", "names", "effect", "out", "by")
_DEFAULTS = Type("void")


@dataclass(frozen=True)
class Table:
    functions: tuple[Function, ...]
    apis: tuple[str, ...]  # of each function
    constants: Mapping[str, Mapping[str, int]]
    objects: tuple[str, ...]
    replays_on: Mapping[str, str]  # by API

    @classmethod
    def of(cls, apis: Iterable[Api]) -> "Table":
        apis = list(apis)
        return cls(
            functions=tuple(function for api in apis for function in api.functions),
            apis=tuple(api.name for api in apis for _ in api.functions),
            constants={group: names for api in apis for group, names in api.constants.items()},
            objects=tuple(dict.fromkeys(kind for api in apis for kind in api.objects)),
            replays_on={api.name: api.replays_on for api in apis if api.replays_on},
        )

    def object_kind(self, object_id: int) -> str:
        return self.objects[object_id & 0xFF]

    def object_name(self, object_id: int) -> str:
        return f"{self.objects[object_id & 0xFF]}#{object_id >> 8}"

    def to_plain(self) -> dict[str, Any]:
        """Leaves the C out: only the wrappers need it."""
        functions = [
            {
                "name": function.name,
                "api": api,
                "role": function.role,
                "status": function.status,
                "result": _type_to_plain(function.result),
                "params": {name: _type_to_plain(type_) for name, type_ in function.params.items()},
            }
            for function, api in zip(self.functions, self.apis, strict=True)
        ]
        return {
            "functions": functions,
            "constants": self.constants,
            "objects": self.objects,
            "replays_on": self.replays_on,
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Table":
        key_of = type_key()
        known: dict[bytes, Type] = {}

        def shared(type_: Mapping[str, Any]) -> Type:
            if (key := key_of(type_)) not in known:
                known[key] = _type_from_plain(type_)
            return known[key]

        functions = tuple(
            Function(
                name=entry["name"],
                result=shared(entry["result"]),
                params={name: shared(type_) for name, type_ in entry["params"].items()},
                status=entry["status"],
                role=entry["role"],
            )
            for entry in plain["functions"]
        )
        apis = tuple(entry["api"] for entry in plain["functions"])
        return cls(
            functions,
            apis,
            plain["constants"],
            tuple(plain["objects"]),
            plain.get("replays_on", {}),
        )


def _type_to_plain(type_: Type) -> dict[str, Any]:
    plain: dict[str, Any] = {"kind": type_.kind}
    for key in _PLAIN_FIELDS:
        if getattr(type_, key) != getattr(_DEFAULTS, key):
            plain[key] = getattr(type_, key)
    if type_.item:
        plain["item"] = _type_to_plain(type_.item)
    if type_.fields:
        plain["fields"] = {name: _type_to_plain(item) for name, item in type_.fields.items()}
    if type_.cases:
        plain["cases"] = [[value, _type_to_plain(item)] for value, item in type_.cases.items()]
    return plain


def type_key() -> Callable[[Any], bytes]:
    """Tells plain types apart. A table has about 200 different ones, and 5,000 uses of them."""
    return msgpack.Packer(unicode_errors="surrogateescape").pack


def _type_from_plain(plain: Mapping[str, Any]) -> Type:
    return Type(
        kind=plain["kind"],
        item=_type_from_plain(plain["item"]) if "item" in plain else None,
        fields={name: _type_from_plain(item) for name, item in plain.get("fields", {}).items()},
        cases={value: _type_from_plain(item) for value, item in plain.get("cases", ())},
        **{key: plain[key] for key in _PLAIN_FIELDS if key in plain},
    )
