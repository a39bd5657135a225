"""The chart with scale-in hints."""

import pytest

from tests.deploy.chart import GIVING_BACK, ROOT, Rendered, permissions, render
from tests.deploy.test_admission_policy import confined
from unseat.policy.load import parse_document

ON, LIVE = {"scaleInHints": {"enabled": True}}, {"dryRun": False}
PATCH = {(None, "pods", None, "patch")}


def in_policy(setting):
    return {"deschedulerPolicy": {"unseat": {"scaleInHints": setting}}}


@pytest.mark.parametrize(("values", "setting"), [(ON, True), (in_policy(True), True), (ON | in_policy(False), False)])
def test_the_switch_grants_a_confined_right_to_patch_pods_and_cleans_up_at_uninstall(values, setting):
    plain, chart = render(LIVE).grants(), render(LIVE | values)

    assert parse_document(chart.policy_text(), "the policy", warn=pytest.fail).unseat.scale_in_hints is setting
    assert chart.grants() == plain | {"evictor": plain["evictor"] | PATCH, "lift-holds": GIVING_BACK}
    assert confined(chart) == {"evictor", "lift-holds"}
    assert chart.one("Job", "lift-holds")["metadata"]["annotations"]["helm.sh/hook"] == "post-delete"


def test_a_dry_run_may_patch_nothing_and_the_role_without_helm_is_the_same():
    assert render(ON).grants() == render().grants()
    assert permissions(Rendered((ROOT / "deploy/rbac.yaml").read_text()).one("ClusterRole", "hints")) == PATCH
