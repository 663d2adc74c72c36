"""`sanitize`, on the test driver."""

import pytest

from offtrace.replay import sanitize


def test_names_each_mistake(scene):
    overrun, unwritten, refused = sanitize(scene("mistakes")).findings
    assert (overrun.rule, overrun.launch, overrun.argument) == ("out-of-bounds", 0, 0)
    assert "wrote 48 bytes past the end" in overrun.message
    assert (overrun.site["function"], overrun.allocation_site["function"]) == ("scale", "uploaded")
    assert (unwritten.rule, unwritten.launch) == ("uninitialised-read", 1)
    assert "has 2,048 threads, and the limit is 1,024" in refused.message


def test_an_illegal_access_is_a_crash_of_its_launch(scene):
    assert [(each.rule, each.launch) for each in sanitize(scene("fault")).findings] == [
        ("crash", 1)
    ]


@pytest.mark.parametrize(
    ("name", "status"),
    [("global", "clean"), ("end_pointer", "incomplete"), ("stored_pointer", "incomplete")],
)
def test_a_correct_program_has_no_finding(scene, name, status):
    report = sanitize(scene(name))
    assert (report.findings, report.status) == ([], status)
