"""Which planner's plans count."""

from tests.support.build import policy
from unseat.protocol.messages import Cause, Finding, Plan, PlannerHeartbeat, PlansReset
from unseat.protocol.sharding import owner_of
from unseat_evictor.state.planners import PLANNER_SILENCE_SECONDS, Planners

POLICY = policy({})
CAUSE = Cause("main", "PodLifeTime", "web")


def join(planners, name, sequence, epoch="now", policy_hash=POLICY.hash, peers=None):
    finding = Finding(name, name, "a1", "", "evict", "", "")
    for message in (
        PlansReset(name),
        Plan(CAUSE, (finding,), planner=name),
        PlannerHeartbeat(name, epoch, sequence, policy_hash=policy_hash, peers=peers or (name,)),
    ):
        planners.take(message, 0)


def chosen(planners, now=0):
    planners.refresh(now)
    plan = planners.plan_for(CAUSE)
    return plan and plan.planner


def test_of_two_that_claim_a_scope_the_one_that_has_got_further_counts():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    assert chosen(planners) == "first"
    join(planners, "second", 6)
    assert chosen(planners) == "second"


def test_a_plan_counts_only_if_its_planner_claims_the_scope():
    planners, peers = Planners("now", POLICY), ("first", "second")
    owner = owner_of(CAUSE.scope, peers)
    (other,) = set(peers) - {owner}
    join(planners, other, 9, peers=peers)
    assert (chosen(planners), planners.cover_all_scopes) == (None, False)
    join(planners, owner, 5, peers=peers)
    assert (chosen(planners), planners.cover_all_scopes) == (owner, True)


def test_a_predicted_plan_keeps_its_old_position_while_its_planner_is_behind():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    other = Cause("main", "PodLifeTime", "api")
    planners.take(PlannerHeartbeat("first", "now", 9, current=(other,), peers=("first",)), 0)
    planners.refresh(0)
    plans = (Plan(CAUSE, ()), Plan(CAUSE, (), predicted=True), Plan(other, (), predicted=True))
    assert [planners.planner_for(CAUSE).position_of(plan) for plan in plans] == [9, 5, 9]


def test_a_planner_with_another_policy_is_heard_only_if_there_is_no_other_and_passes_no_check():
    planners = Planners("now", POLICY)
    join(planners, "trial", 9, policy_hash="other")
    assert (chosen(planners), planners.policy_differs) == ("trial", True)
    join(planners, "matching", 5)
    assert (chosen(planners), planners.policy_differs) == ("matching", False)


def test_plans_lapse_without_a_heartbeat():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    assert (chosen(planners, PLANNER_SILENCE_SECONDS - 1), chosen(planners, PLANNER_SILENCE_SECONDS)) == ("first", None)


def test_plans_lapse_at_once_when_their_planner_leaves():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    planners.take(PlannerHeartbeat("first", "now", 5, leaving=True), 0)
    assert chosen(planners) is None


def test_a_planner_of_another_epoch_or_with_unseen_plans_never_counts():
    planners = Planners("now", POLICY)
    join(planners, "stale", 99, epoch="before")
    planners.take(PlannerHeartbeat("unseen", "now", 99), 0)
    assert chosen(planners) is None


def test_a_plan_ends_with_its_planners_reset_and_not_only_at_the_next_step():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    assert chosen(planners) == "first"
    planners.take(PlansReset("first"), 0)
    assert planners.plan_for(CAUSE) is None


def test_a_starting_planner_says_nothing_of_a_scope_that_it_has_sent_no_plan_for():
    planners = Planners("now", POLICY)
    join(planners, "first", 5)
    planners.take(PlannerHeartbeat("first", "now", 6, policy_hash=POLICY.hash, adopting=("first",)), 0)
    assert (chosen(planners), planners.planner_for(Cause("main", "PodLifeTime", "api"))) == ("first", None)
