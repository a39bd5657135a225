"""The flags of `audit` and `replay`."""

import re
import time
from argparse import ArgumentParser, ArgumentTypeError
from functools import partial

from unseat_cli.flags import values
from unseat_cli.flags.bus import add_bus_flags, span
from unseat_cli.flags.common import AddCommand, add_interval, add_output, add_policy

VERDICTS = ("evict", "wait", "spare", "withdrawn", "moved", "futile")


def add_history(command: AddCommand) -> None:
    audit = command("audit", "audit", "Show what was decided, and why.")
    _add_filters(audit, since=None)
    purpose = f"only these, separated by commas: {', '.join(VERDICTS)}"
    audit.add_argument("--verdict", metavar="VERDICTS", type=_verdicts, action="extend", help=purpose)
    mode = audit.add_mutually_exclusive_group()
    mode.add_argument("-f", "--follow", action="store_true", help="after the history, print decisions as they come")
    mode.add_argument("--summary", action="store_true", help="count pods by workload, and those that others evicted")
    mode.add_argument("--moves", action="store_true", help="one line for each move, with its outcome")
    purpose = "resume after the last decision that was read under this name"
    audit.add_argument("--durable", metavar="NAME", type=values.durable, help=purpose)
    add_output(audit, wide=True)
    add_bus_flags(audit)

    replay = command("replay", "replay", "Run a policy over the recorded history, and show what would differ.")
    add_policy(replay)
    purpose = "the policy that was running; replayed too, so that only what the two policies do differently is shown"
    replay.add_argument("--recorded-policy", metavar="FILE", type=values.file, help=purpose)
    _add_filters(replay, since="24h")
    add_interval(replay)
    add_output(replay, wide=True)
    add_bus_flags(replay)


def _add_filters(parser: ArgumentParser, since: str | None) -> None:
    add, when = parser.add_argument, partial(_when, now=time.time())
    purpose = f"a while ago, such as 90m or 7d, or a time with a zone (default: {since or 'all that is kept'})"
    add("--since", metavar="WHEN", type=when, default=since, help=purpose)
    add("--until", metavar="WHEN", type=when, help="the same, for the end")
    add("-n", "--namespace", type=values.namespace, help="only pods in this namespace")
    add("--workload", metavar="[NAMESPACE/][KIND/]NAME", type=values.text, help="only pods of this workload")
    add("--node", type=values.node, help="only pods on this node")


def _when(text: str, now: float) -> float:
    if re.match(r"[0-9]{4}-", text):
        return values.moment(text).timestamp()
    if (seconds := span(text)) < 0:
        raise ArgumentTypeError("a duration counts back from now, so it takes no minus sign")
    return now - seconds


def _verdicts(text: str) -> list[str]:
    for verdict in text.split(","):
        if verdict not in VERDICTS:
            raise ArgumentTypeError(f"{verdict!r} is not one of {', '.join(VERDICTS)}")
    return text.split(",")
