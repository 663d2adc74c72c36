"""Builds the agent along with the package. All else is in pyproject.toml."""

import subprocess
import sys
from pathlib import Path
from types import ModuleType

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

ROOT = Path(__file__).parent


class BuildWithAgent(build_py):
    def run(self) -> None:
        super().run()
        # The generator imports from the checkout, where no folder is named offtrace.
        sys.modules["offtrace"] = ModuleType("offtrace")
        sys.modules["offtrace"].__path__ = [str(ROOT)]
        from offtrace.tracer.agent.build import build

        package = ROOT if self.editable_mode else Path(self.build_lib, "offtrace")
        try:
            build(package / "tracer" / "agent" / "built")
        except (OSError, subprocess.CalledProcessError) as error:
            # An editable install would turn any ordinary exception into a warning.
            cause = error if isinstance(error, OSError) else "the compiler failed, as shown above"
            sys.exit(
                f"error: cannot compile offtrace's agent: {cause}. It needs gcc and the C "
                "library's headers on x86-64 Linux (apt install gcc libc6-dev); a wheel needs "
                "neither."
            )


class PlatformDistribution(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class WheelForAnyPython(bdist_wheel):
    """The agent is native code, but does not link to Python."""

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


def packages() -> list[str]:
    inits = [
        init for top in ("tracer", "replay", "ui") for init in (ROOT / top).rglob("__init__.py")
    ]
    return [".".join(("offtrace", *init.parent.relative_to(ROOT).parts)) for init in inits]


setup(
    packages=["offtrace", *packages()],
    include_package_data=False,  # the C sources belong in the sdist alone
    cmdclass={"build_py": BuildWithAgent, "bdist_wheel": WheelForAnyPython},
    distclass=PlatformDistribution,
)
