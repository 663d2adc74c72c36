"""The effects in the tables name real parameters, and no command's memory goes undeclared."""

import pytest

from offtrace.tracer.api import effects
from offtrace.tracer.api.opencl import OPENCL
from offtrace.tracer.api.opencl.types import is_command
from offtrace.tracer.api.registry import APIS
from offtrace.tracer.model.declared import effects_of
from offtrace.tracer.model.references import effects_in

NOT_PARAMETERS = ("kind", "form", "role", "subject", "freed_by")


def names_in(effect):
    for field, value in effect._asdict().items():
        if isinstance(value, tuple):
            yield from names_in(value)
        elif isinstance(value, str) and value and field not in NOT_PARAMETERS:
            yield value


@pytest.mark.parametrize("api", APIS, ids=lambda api: api.name)
def test_effects_name_parameters_of_their_function(api):
    for function in api.functions:
        named = {name for effect in effects_of(function.name) for name in names_in(effect)}
        assert named <= {*function.params, "result"}, function.name


def test_each_command_declares_its_order_and_every_object_that_it_uses():
    undeclared = set()
    for function in filter(is_command, OPENCL.functions):
        declared = effects_of(function.name)
        assert any(isinstance(effect, effects.Enqueue) for effect in declared), function.name
        named = {name for effect in declared for name in names_in(effect)}
        if any(effects_in(type_) and name not in named for name, type_ in function.params.items()):
            undeclared.add(function.name)
    assert undeclared == {"clEnqueueMigrateMemObjects", "clEnqueueMigrateMemObjectEXT"}  # hints
