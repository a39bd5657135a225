"""`unseat drain`."""

import json
import time
from argparse import Namespace

from unseat.base.errors import InputError, Unfinished
from unseat_cli.commands.drain.display import write
from unseat_cli.commands.drain.report import as_json, summary
from unseat_cli.output.terminal import warn


def run(args: Namespace) -> None:
    began = time.monotonic()
    _check_flags(args)
    if args.dry_run:
        from unseat_cli.commands.drain.forecast import forecast

        report = forecast(args)
    else:
        from unseat_cli.commands.drain.live import drain

        report = drain(args, began)
    text = json.dumps(as_json(report), indent=2) if args.output == "json" else summary(report)
    write(f"{text}\n")
    if report.exit_code:
        raise Unfinished(report.exit_code)


def _check_flags(args: Namespace) -> None:
    if bool(args.nodes) == bool(args.selector):
        raise InputError(f"name the nodes to drain, or select them with -l{', but not both' if args.nodes else ''}")
    if (args.snapshot or args.now is not None) and not args.dry_run:
        raise InputError("--snapshot and --now are only for a forecast; add --dry-run")
    if not args.ignore_daemonsets:
        warn("--ignore-daemonsets=false has no effect: a DaemonSet's pods always stay")
