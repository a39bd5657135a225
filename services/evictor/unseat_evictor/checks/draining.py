"""The order of `unseat drain`: system-critical pods go last, since the others may need them in order to stop."""

from unseat.model import Pod
from unseat.policy.plugins import SYSTEM_CRITICAL_PRIORITY
from unseat.protocol.reasons import Ends, Reason, Refusal
from unseat.rules.cordons import occupies_node
from unseat.rules.outlook import Outlook
from unseat_evictor.state.context import Context

_LOOK_AGAIN_SECONDS = 1  # another pod's verdict can change with no event


def is_critical(pod: Pod) -> bool:
    return (pod.template.priority or 0) >= SYSTEM_CRITICAL_PRIORITY


def critical_pod_refusal(context: Context, outlook: Outlook) -> Refusal | None:
    """Refuses while another pod of the drain is about to go. One that is stuck or runs for hours holds none up."""
    cluster, drain = context.cluster, context.config.policy.drain
    for name in sorted(drain.nodes) if drain else ():
        for pod in cluster.on_node[name] if name in cluster.nodes and cluster.nodes[name].cordoned else ():
            if occupies_node(pod) and not is_critical(pod) and outlook.of(pod).ends is Ends.SOON:
                detail = "it is system-critical, and goes after the other pods"
                return Refusal(Reason.QUEUED, detail, context.now + _LOOK_AGAIN_SECONDS)
    return None
