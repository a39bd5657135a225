"""Runs each test of the planner with steering off and on, unless it is marked `one_mode`."""

import pytest

from tests.support import build


def pytest_generate_tests(metafunc):
    if not metafunc.definition.get_closest_marker("one_mode"):
        metafunc.parametrize("steering", [False, True], ids=["predicted", "steered"], indirect=True)


@pytest.fixture(autouse=True)
def steering(request):
    """Whether steering is on in each policy that does not state it."""
    is_on = getattr(request, "param", False)
    build.steer_by_default(is_on)
    yield is_on
    build.steer_by_default(False)
