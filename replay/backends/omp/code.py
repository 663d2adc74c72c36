"""The device images in a trace, as files."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from offtrace.replay.backends.shared.files import File, plain_name
from offtrace.tracer.api.effects import Register
from offtrace.tracer.api.omp.notes import IMAGES
from offtrace.tracer.model.declared import functions_with
from offtrace.tracer.trace.data import Data
from offtrace.tracer.trace.reader import Trace


def files_in(trace: Trace) -> Iterator[File]:
    for call in trace.calls(functions=[*functions_with(Register)]):
        for note in call.notes(IMAGES):
            for target, image in zip(note["targets"], note["images"], strict=True):
                if isinstance(image, Data):
                    name = PurePosixPath(f"{plain_name(target)}.image")
                    yield File(name, bytes(image), f"device image for {target}, of call {call.id}")
