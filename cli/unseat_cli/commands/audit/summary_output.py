"""Prints what `unseat audit --summary` has counted."""

import json
from collections import Counter
from typing import Any, NamedTuple

from unseat.base.units import format_time
from unseat_cli.commands.audit.savings import SavingsReport, savings_json, savings_text
from unseat_cli.commands.audit.tally import totals_sentence
from unseat_cli.output.terminal import count, paragraph, table

COUNTS = {
    "pods": "PODS",
    "evicted": "EVICTED",
    "wouldEvict": "WOULD EVICT",
    "waited": "WAITED",
    "spared": "SPARED",
    "moved": "MOVED",
    "futile": "FUTILE",
    "evictedByOthers": "BY OTHERS",
}


class Report(NamedTuple):
    workloads: list[dict[str, Any]]
    others: list[dict[str, Any]]  # the pods that somebody else evicted
    totals: Counter[str]


def as_json(report: Report, savings: SavingsReport) -> str:
    return json.dumps({"workloads": report.workloads, "evictedByOthers": report.others} | savings_json(savings))


def as_text(report: Report, savings: SavingsReport, wide: bool) -> str:
    return "\n\n".join([_pods(report, wide), *savings_text(savings, wide)])


def _pods(report: Report, wide: bool) -> str:
    if not report.workloads:
        return "No decisions match, and nobody else evicted a pod that matches."
    totals = paragraph(f"In {count(len(report.workloads), 'workload')}, {totals_sentence(report.totals)}")
    return "\n\n".join([totals, _workloads(report, wide), _others(report.others, wide)])


def _workloads(report: Report, wide: bool) -> str:
    if wide:
        return table([("NAMESPACE", "WORKLOAD", *COUNTS.values()), *(list(each.values()) for each in report.workloads)])
    names = [name for name in COUNTS if report.totals[name]]
    rows = ([f"{each['namespace']}/{each['workload']}", *(each[name] for name in names)] for each in report.workloads)
    return table([["WORKLOAD", *(COUNTS[name] for name in names)], *rows])


def _others(others: list[dict[str, Any]], wide: bool) -> str:
    if not others:
        return "Others evicted 0 pods."
    agreed = sum(each["verdict"] == "evict" for each in others)
    lead = paragraph(f"Others evicted {count(len(others), 'pod')}, of which unseat would have evicted {agreed}:")
    rows: list[tuple[object, ...]]
    if not wide:
        like = Counter((f"{e['pod'].partition('/')[0]}/{e['workload']}", e["how"], _said(e)) for e in others)
        rows = [("PODS", "WORKLOAD", "HOW", "UNSEAT SAID"), *((pods, *key) for key, pods in sorted(like.items()))]
    else:
        rows = [("TIME", "POD", "WORKLOAD", "NODE", "HOW", "UNSEAT SAID")]
        rows += [(format_time(e["time"]), e["pod"], e["workload"], e["node"], e["how"], _said(e)) for e in others]
    return f"{lead}\n\n{table(rows)}"


def _said(other: dict[str, Any]) -> str:
    return f"{other['verdict']} ({other['reason']})" if other["verdict"] else "no objection"
