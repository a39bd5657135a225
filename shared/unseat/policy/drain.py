"""The policy of `unseat drain`, which is made from its flags."""

import json

from unseat.base.wellknown import CORDON
from unseat.policy.document import API_VERSION, KIND
from unseat.policy.load import parse_document
from unseat.policy.plugins import RemovePodsViolatingNodeTaints
from unseat.policy.rules import Drain, Policy

_STRATEGY = RemovePodsViolatingNodeTaints.__name__


def drain_policy(drain: Drain) -> Policy:
    """Cordons move pods at once, with surge, and whatever their priority or their teams' hours."""
    unprotected = ["SystemCriticalPods", *["PodsWithLocalStorage"] * drain.deletes_empty_dirs]
    plugins = [
        {"name": "DefaultEvictor", "args": {"podProtections": {"defaultDisabled": unprotected}}},
        {"name": _STRATEGY, "args": {"includedTaints": [CORDON]}},
    ]
    document: dict[str, object] = {
        "apiVersion": API_VERSION,
        "kind": KIND,
        "profiles": [{"name": "drain", "pluginConfig": plugins, "plugins": {"deschedule": {"enabled": [_STRATEGY]}}}],
        "unseat": {
            "settle": "0s",
            "surge": True,
            "lastPod": "evict" if drain.allows_outage else "spare",
            "runOncePods": "evict" if drain.force else "wait",
            "cordonOverridesTeamWindows": True,
            "brakes": {"cordonedNodes": "100%"},
        },
    }
    if drain.grace_seconds is not None:
        document["gracePeriodSeconds"] = drain.grace_seconds
    return Policy(parse_document(json.dumps(document), "unseat drain", lambda _: None), "unseat drain", drain)
