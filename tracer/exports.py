"""Lets a package export names without importing their modules until they are used."""

import importlib
import sys
from collections.abc import Mapping
from types import ModuleType


def export_lazily(package: str, homes: Mapping[str, str]) -> None:
    """`homes` gives, for each name, the module within the package that defines it."""

    class Package(ModuleType):
        def __getattr__(self, name: str) -> object:
            if name not in homes:
                raise AttributeError(f"module {package!r} has no attribute {name!r}")
            return getattr(importlib.import_module(f"{package}.{homes[name]}"), name)

        def __dir__(self) -> list[str]:
            return sorted({*super().__dir__(), *homes})

    sys.modules[package].__class__ = Package
