"""Builds the agent along with the package. All else is in pyproject.toml."""

import sys
from pathlib import Path
from types import ModuleType

from setuptools import Distribution, setup
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent


class BuildWithAgent(build_py):
    def run(self) -> None:
        super().run()
        # Bare packages, so that the generator imports without the product's own requirements.
        for name, folder in {"offtrace": ROOT, "offtrace.tracer": ROOT / "tracer"}.items():
            sys.modules[name] = ModuleType(name)
            sys.modules[name].__path__ = [str(folder)]
        from offtrace.tracer.agent.build import build

        package = ROOT if self.editable_mode else Path(self.build_lib, "offtrace")
        build(package / "tracer" / "agent" / "built")


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


def packages() -> list[str]:
    inits = [
        init for top in ("tracer", "replay", "ui") for init in (ROOT / top).rglob("__init__.py")
    ]
    return [".".join(("offtrace", *init.parent.relative_to(ROOT).parts)) for init in inits]


setup(packages=packages(), cmdclass={"build_py": BuildWithAgent}, distclass=PlatformDistribution)
