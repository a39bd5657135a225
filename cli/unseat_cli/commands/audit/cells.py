"""How decisions appear in `audit`'s tables."""

import time

from unseat.base.units import format_time
from unseat.protocol.messages import Decision, Trigger
from unseat_cli.output.targets import target_cell

HEADING = ("TIME", "VERDICT", "POD", "WORKLOAD", "NODE", "TARGET", "STRATEGY", "TRIGGER", "REASON", "DETAIL")


def row(decision: Decision) -> tuple[str, ...]:
    return (
        format_time(decision.time),
        verdict(decision),
        decision.pod,
        decision.workload,
        decision.node,
        target_cell(decision.target, decision.steered, decision.group),
        decision.strategy,
        _trigger(decision.trigger),
        decision.reason,
        decision.detail,
    )


def verdict(decision: Decision) -> str:
    surged = decision.surged and decision.verdict not in ("wait", "withdrawn")  # the reasons of these say so
    remarks = ["dry run"] * decision.dry_run + ["surge"] * surged + ["unconfirmed"] * decision.unconfirmed
    return f"{decision.verdict} ({', '.join(remarks)})" if remarks else decision.verdict


def _trigger(trigger: Trigger | None) -> str:
    if trigger is None:
        return ""
    return f"{trigger.kind} {trigger.name} {trigger.what}" if trigger.kind else trigger.what


def age(moment: float) -> str:
    """Short, as in kubectl's tables."""
    seconds = max(time.time() - moment, 0)
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.0f}s"
