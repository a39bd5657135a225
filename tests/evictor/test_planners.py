"""Which planner's plans count."""

from tests.support.build import policy
from unseat.messages import Cause, Finding, Plan, PlannerHeartbeat, PlansReset
from unseat_evictor.intents import PLANNER_SILENCE_SECONDS, Planners

POLICY = policy({})
CAUSE = Cause("main", "PodLifeTime", "web")


def join(planners, name, sequence, epoch="now", digest=POLICY.digest):
    finding = Finding(name, name, "a1", "", "evict", "", "")
    for message in (
        PlansReset(name),
        Plan(CAUSE, (finding,), planner=name),
        PlannerHeartbeat(name, epoch, sequence, policy=digest),
    ):
        planners.take(message, 0)


def leader(planners, now):
    lead = planners.choose(now)
    return lead and lead.plans[CAUSE].planner


def test_the_lead_passes_only_when_the_leader_stays_behind():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    assert leader(planners, 0) == "first"
    join(planners, "second", 6)
    assert (leader(planners, 0), leader(planners, 0.5), leader(planners, 1)) == ("first", "first", "second")


def test_a_predicted_plan_keeps_its_old_position_while_its_planner_is_behind():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    other = Cause("main", "PodLifeTime", "api")
    planners.take(PlannerHeartbeat("first", "now", 9, current=(other,)), 0)
    plans = (Plan(CAUSE, ()), Plan(CAUSE, (), predicted=True), Plan(other, (), predicted=True))
    assert [planners.choose(0).position_of(plan) for plan in plans] == [9, 5, 9]


def test_a_planner_with_the_evictors_policy_leads_before_any_other():
    planners = Planners("now", POLICY)
    join(planners, "trial", 9, digest=1)
    assert leader(planners, 0) == "trial"
    join(planners, "matching", 5)
    assert (leader(planners, 0), leader(planners, 5)) == ("matching", "matching")


def test_plans_lapse_without_a_heartbeat():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    assert (leader(planners, PLANNER_SILENCE_SECONDS - 1), leader(planners, PLANNER_SILENCE_SECONDS)) == ("first", None)


def test_a_planner_of_another_epoch_or_with_unseen_plans_never_leads():
    planners = Planners("now", POLICY)
    join(planners, "stale", 99, epoch="before")
    planners.take(PlannerHeartbeat("unseen", "now", 99), 0)
    assert planners.choose(0) is None
