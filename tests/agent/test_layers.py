"""The agent's core knows no API, and only arch/ knows the processor."""

import re

import pytest

from offtrace.tracer.agent.build import HERE
from offtrace.tracer.api.registry import APIS

API_NAMES = {function.name for api in APIS for function in api.functions} | {
    name for api in APIS for group in api.constants.values() for name in group
}


def sources(*patterns):
    return [path for pattern in patterns for path in HERE.glob(pattern)]


def uses_an_api(path):
    words = {word.removeprefix("real_") for word in re.findall(r"\w+", path.read_text())}
    return bool(words & API_NAMES) or '"table.h"' in path.read_text()


def uses_the_processor(path):
    return bool(re.search(r"\bX86\w+|rdtsc|%r\w\w|__x86_64__", path.read_text()))


@pytest.mark.parametrize(
    ("uses", "forbidden", "example"),
    [
        (uses_an_api, ("core/*.[ch]", "gate/*.[ch]", "arch/*.h", "*.js"), "opencl/events.c"),
        (uses_the_processor, ("[!a]*/*.[ch]", "elf.js"), "arch/x86_64.h"),
    ],
)
def test_each_stays_in_its_folder(uses, forbidden, example):
    assert uses(HERE / example)
    assert [path.name for path in sources(*forbidden) if uses(path)] == []
