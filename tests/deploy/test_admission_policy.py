"""When the chart confines its accounts. tests/live/test_admission_policy.py tries the rules themselves."""

import pytest

from tests.deploy.chart import HOLDS, ROOT, Refused, Rendered, render
from unseat.base import wellknown

POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
STEERING = {"dryRun": False, "steering": {"enabled": True}}
CREATE = (None, "pods", None, "create")


def confined(chart):
    """The accounts that a policy names, if it has a binding that denies."""
    bound = [each["spec"]["policyName"] for each in chart.all(BINDING) if each["spec"]["validationActions"] == ["Deny"]]
    conditions = (each["spec"]["matchConditions"] for each in chart.all(POLICY) if each["metadata"]["name"] in bound)
    return {each["expression"].rpartition(":unseat:")[2].strip("'").removeprefix("unseat-") for [each] in conditions}


@pytest.mark.parametrize(
    "values",
    [
        HOLDS,
        STEERING | {"mode": "single"},
        {"dryRun": False, "surge": {"enabled": True}, "serviceAccount": {"create": False, "name": "mine"}},
        {"dryRun": False},
    ],
)
def test_exactly_the_accounts_that_may_patch_pods_or_nodes_are_confined(values):
    chart, patches = render(values), {(None, kind, None, "patch") for kind in ("pods", "nodes")}
    assert confined(chart) == {account for account, granted in chart.grants().items() if granted & patches}


@pytest.mark.parametrize(
    ("values", "kubernetes", "expected"),
    [
        ({}, "1.30.2-gke.1", True),
        ({"admissionPolicy": None}, "1.34.0", True),  # as with values that are reused from an earlier version
        ({}, "1.29.9", False),
        ({"admissionPolicy": {"enabled": True}}, "1.29.9", True),
        ({"admissionPolicy": {"enabled": False}}, "1.34.0", False),
        ({"rbac": {"create": False}}, "1.34.0", False),
    ],
)
def test_the_right_to_create_pods_comes_only_with_the_policy(values, kubernetes, expected):
    chart = render(STEERING | values, kubernetes)
    creators = {account for account, granted in chart.grants().items() if CREATE in granted}
    assert (confined(chart), creators) == (({"evictor", "lift-holds"}, {"evictor"}) if expected else (set(), set()))


def test_the_policy_without_helm_is_the_same_and_names_todays_marks():
    plain, chart = Rendered((ROOT / "deploy/admission-policy.yaml").read_text()), render(HOLDS)
    [policy] = plain.all(POLICY)
    assert confined(plain) == {"evictor"}
    for each in chart.all(POLICY):
        assert each["spec"] | {"matchConditions": None} == policy["spec"] | {"matchConditions": None}
    marks = (*wellknown.HOLD_KEYS, wellknown.STEERING_GATE, wellknown.STEERING_LABEL, wellknown.RELEASED_LABEL)
    assert all(f"'{mark}'" in str(policy) for mark in marks)


def test_a_quoted_switch_is_refused():
    with pytest.raises(Refused, match="admissionPolicy"):
        render({"admissionPolicy": {"enabled": "false"}})
