"""Turns a solver's results into the findings of a plan."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from unseat.base.units import format_time
from unseat.cluster.workloads import workload_name
from unseat.protocol.messages import Finding, Verdict
from unseat.protocol.reasons import Reason, Refusal
from unseat_planner.solvers.base import QUEUED, Group, Skipped
from unseat_planner.strategies.base import Violation
from unseat_planner.view import dependencies
from unseat_planner.view.view import View


def to_findings(view: View, results: Iterable[Group | Skipped]) -> tuple[Finding, ...]:
    """One finding for each pod. A pod that one group evicts is not also reported as spared."""
    findings: list[Finding] = []
    for result in results:
        if isinstance(result, Skipped):
            findings.append(_finding(view, result.violation, result.verdict, result.refusal))
        else:
            findings += _of_group(view, result)
    if len(findings) < 2:
        return tuple(findings)
    wanted = {each.uid for each in findings if each.verdict != "spare"}
    return tuple({each.uid: each for each in findings if each.verdict != "spare" or each.uid not in wanted}.values())


def _of_group(view: View, group: Group) -> Iterator[Finding]:
    """A group's steps are intents once it has settled and is not queued. Until then they wait."""
    settling = None
    if not view.has_reached(group.settles_at):
        settling = Refusal(Reason.SETTLING, f"unseat waits until {format_time(group.settles_at)} in case that passes")
    for step in group.steps:
        refusal = settling or (QUEUED if group.queued or step.queued else None)
        yield replace(
            _finding(view, step.violation, "wait" if refusal else "evict", refusal),
            target=step.target,
            room=() if refusal else step.room,
            hold=group.hold and view.policy.settings.hold_nodes and not refusal,
            atomic=group.atomic,
            pending_uid=group.pending_uid,
            steer=step.steer,
            group="" if group.node == step.violation.pod.node else group.node,
            after=step.after,
        )


def _finding(view: View, violation: Violation, verdict: Verdict, refusal: Refusal | None) -> Finding:
    pod = violation.pod
    if pod.owner_kind == "ReplicaSet":  # its workload's name comes from a ReplicaSet
        view.depend_on(dependencies.Replicas(pod.owner_uid))
    reason, detail, obstacle, hint = violation.reason, violation.detail, "", ""
    if refusal:
        reason, obstacle, hint = refusal.reason, refusal.detail, refusal.hint
        detail = f"{detail}, but {obstacle}; {hint}" if hint else f"{detail}, but {obstacle}"
    return Finding(
        pod.uid,
        pod.path,
        pod.node,
        workload_name(view.cluster, pod),
        verdict,
        reason,
        detail,
        cordon=violation.cordon,
        order=violation.order,
        pending_uid=violation.pending_uid,
        soft_spread=violation.soft_spread,
        obstacle=obstacle,
        hint=hint,
    )
