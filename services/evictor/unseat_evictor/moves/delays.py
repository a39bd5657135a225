"""Records and reports the delays of other tools' evictions. Each has one decision at its start, and one at its end."""

from msgspec.structs import replace

from unseat.base.units import format_duration
from unseat.cluster.workloads import workload_name
from unseat.model import Pod
from unseat.protocol.messages import ON_EVICTION, Decision, Outcome, Verdict
from unseat.protocol.reasons import Reason
from unseat_evictor.state.context import Context
from unseat_evictor.state.records import Delay


def begin_delay(context: Context, pod: Pod, user: str) -> None:
    delay = Delay(pod.uid, pod.path, pod.node, workload_name(context.cluster, pod), user, context.now)
    context.records.delays.put(delay)
    detail = f"its eviction by {user} is delayed until a replacement is available"
    context.decisions.append(_about(delay, context.now, "wait", Reason.DELAYED, detail))


def end_delay(context: Context, delay: Delay, why: str, ended: float) -> None:
    """For a pod that we did not evict. Its record stays, so that a retry does not begin another delay."""
    if not delay.ended:
        context.records.delays.put(replace(delay, ended=True))
        decision = _about(delay, context.now, "withdrawn", Reason.DELAY_ENDED, why)
        context.decisions.append(_with_length(decision, delay, ended))


def end_by_eviction(context: Context, eviction: Decision) -> Decision:
    """Our own decision to `evict`, which also ends the pod's delay, if it has one."""
    delay = context.running_delay(eviction.uid)
    context.records.delays.drop(eviction.uid)
    return _with_length(eviction, delay, context.now) if delay else eviction


def _with_length(decision: Decision, delay: Delay, ended: float) -> Decision:
    seconds = round(max(ended - delay.since, 0), 1)
    whose = "that" if decision.reason == Reason.REQUESTED else f"its eviction by {delay.user}"
    detail = f"{decision.detail}; {whose} was delayed by {format_duration(seconds)}"
    return replace(decision, detail=detail, requested_by=delay.user, delayed=seconds)


def _about(delay: Delay, now: float, verdict: Verdict | Outcome, reason: Reason, detail: str) -> Decision:
    where = delay.pod, delay.uid, delay.node, delay.workload
    return Decision(now, verdict, *where, *ON_EVICTION, reason, detail, requested_by=delay.user)
