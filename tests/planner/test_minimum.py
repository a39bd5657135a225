import pytest

from tests.planner.minimum import compare

pytestmark = pytest.mark.one_mode


def test_evictions_are_within_five_percent_of_the_fewest_possible():
    ours, fewest = map(sum, zip(*map(compare, range(300)), strict=True))
    assert fewest > 300
    assert fewest <= ours <= fewest * 1.05
