"""What each strategy says of itself."""

import pytest

from unseat.policy.plugins import BALANCE, DESCHEDULE
from unseat_planner.strategies import STRATEGIES

pytestmark = pytest.mark.one_mode


def test_every_plugin_has_one_strategy_which_says_what_its_excess_counts():
    assert sorted(each.arguments.__name__ for each in STRATEGIES) == sorted(e.__name__ for e in DESCHEDULE + BALANCE)
    assert all(each.excess_label for each in STRATEGIES)
