"""CUDA, as the tools see it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from offtrace.replay.backends import protocols
    from offtrace.replay.backends.shared.changes import SourceFile
    from offtrace.replay.backends.shared.devices import Device
    from offtrace.replay.backends.shared.files import File
    from offtrace.replay.engine.run import Replayer, Run
    from offtrace.tracer.trace.call import Call
    from offtrace.tracer.trace.reader import Trace


class CudaBackend:
    def devices(self) -> list[Device]:
        from offtrace.replay.backends.cuda.driver import found

        return found()

    def replayer(self, run: Run) -> Replayer:
        from offtrace.replay.backends.cuda.replayer import Replayer

        return Replayer(run)

    def snapshotter(self, launch: Any) -> protocols.Snapshotter:
        from offtrace.replay.backends.cuda.snapshotter import Snapshotter

        return Snapshotter(launch)

    def variant_builder(self, launch: Any) -> protocols.VariantBuilder:
        from offtrace.replay.backends.cuda.variants import VariantBuilder

        return VariantBuilder(launch)

    def defines(self, source: SourceFile, kernel: str) -> bool:
        from offtrace.replay.backends.cuda.variants import defines

        return defines(source, kernel)

    def is_unordered(self, code: Sequence[str | bytes], kernel: str) -> bool | None:
        from offtrace.replay.backends.cuda.unordered import is_unordered

        return is_unordered(code, kernel)

    def code_files(self, trace: Trace) -> Iterator[File]:
        from offtrace.replay.backends.cuda.code import files_in

        return files_in(trace)

    def launch_config(self, trace: Trace, launch: Call) -> protocols.LaunchConfig:
        from offtrace.replay.backends.cuda.code import launch_config

        return launch_config(trace, launch)

    def repro_writer(self) -> type[protocols.ReproWriter]:
        from offtrace.replay.backends.cuda.repro.writer import CudaReproWriter

        return CudaReproWriter
