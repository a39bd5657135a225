"""The command line. Each command imports what it needs only when it runs, so that the offline ones start quickly."""

import argparse
import os
import re
import sys
from datetime import datetime
from importlib import import_module
from urllib.parse import urlsplit

from unseat.errors import InputError, Unavailable
from unseat.units import parse_duration


def _file(text: str) -> str:
    if not text:  # as from an unset shell variable; it must not pass for a flag that was left out
        raise argparse.ArgumentTypeError("the file name is empty")
    return text


def _interval(text: str) -> float:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if seconds <= 0:
        raise argparse.ArgumentTypeError("it must be above 0: unseat runs all the time, and `plan` takes a single look")
    return seconds


def _moment(text: str) -> float:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise argparse.ArgumentTypeError(f"{text!r} is not a time with a zone; write one like 2026-06-01T12:00:00Z")
    if not 1970 <= moment.year < 3000:
        raise argparse.ArgumentTypeError(f"{text!r} is not between the years 1970 and 2999")
    return moment.timestamp()


def _address(text: str) -> tuple[str, int]:
    parts = re.fullmatch(r"\[?(.*?)\]?:([0-9]{1,5})", text)
    if not parts or int(parts[2]) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not HOST:PORT; write one like 127.0.0.1:8080 or :8080")
    return parts[1], int(parts[2])


def _cluster(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9]{0,38}[a-z0-9])?", text):
        raise argparse.ArgumentTypeError(f"{text!r} must be at most 40 lower-case letters, digits and inner hyphens")
    return text


def _nats_url(text: str) -> str:
    urls = [url if "://" in url else f"nats://{url}" for url in map(str.strip, text.split(","))]
    try:
        valid = all(url.scheme in ("nats", "tls") and url.hostname and url.port != 0 for url in map(urlsplit, urls))
    except ValueError:
        valid = False
    if not valid:  # it may hold a password, so it is not repeated
        raise argparse.ArgumentTypeError("write it like nats://HOST:4222 or tls://USER:PASSWORD@HOST:4222")
    return ",".join(urls)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="unseat", description="A Kubernetes descheduler that reacts to events.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, module: str, purpose: str) -> argparse.ArgumentParser:
        sub = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        sub.set_defaults(module=module)
        return sub

    subs = {
        "watcher": command("watcher", "services", "Publish the cluster's changes to NATS."),
        "planner": command("planner", "services", "Turn changes into intents to evict."),
        "evictor": command("evictor", "services", "Check intents, and evict at a safe pace."),
        "run": command("run", "services", "Run all three services in one process."),
        "plan": command("plan", "plan", "Show what would be evicted now, and why, changing nothing."),
    }
    for name, sub in subs.items():
        add = sub.add_argument
        add(
            "--policy-config-file",
            metavar="FILE",
            type=_file,
            required=name != "watcher",
            help="a DeschedulerPolicy, or its ConfigMap",
        )
        source = sub.add_mutually_exclusive_group() if name == "plan" else sub
        if name != "planner":
            source.add_argument(
                "--kubeconfig",
                metavar="FILE",
                type=_file,
                help="default: $KUBECONFIG, the pod's account, ~/.kube/config",
            )
        if name in ("evictor", "run", "plan"):
            add(
                "--descheduling-interval",
                metavar="DURATION",
                type=_interval,
                default=300,
                help="the window of maxNoOfPodsToEvict* (default: 5m)",
            )
        if name in ("evictor", "run"):
            add("--dry-run", action="store_true", help="publish verdicts, and evict nothing")
        if name == "plan":
            source.add_argument(
                "--snapshot",
                metavar="FILE",
                type=_file,
                help="the output of kubectl get -o json or yaml; - is standard input",
            )
            add("--now", metavar="TIME", type=_moment, help="judge ages at this time, such as 2026-06-01T12:00:00Z")
            add("-o", "--output", choices=("table", "json"), default="table")
        else:
            add(
                "--nats-url",
                metavar="URL",
                type=_nats_url,
                required=name != "run",
                help="a NATS server with JetStream, or several with commas",
            )
            add(
                "--cluster",
                type=_cluster,
                default="default",
                help="names the subjects, streams and Leases (default: default)",
            )
            add("--http-address", metavar="HOST:PORT", type=_address, help="serve /healthz, /readyz and /metrics")
    command("validate", "validate", "Check a policy, without a cluster.").add_argument(
        "file", metavar="FILE", type=_file
    )
    command("demo", "demo", "Watch a cordon move pods on a throwaway control plane.")
    return parser


def _known_failure(error: BaseException) -> InputError | Unavailable | None:
    if isinstance(error, BaseExceptionGroup):
        failures = [_known_failure(each) for each in error.exceptions]
        return failures[0] if all(failures) else None
    return error if isinstance(error, InputError | Unavailable) else None


def main(argv: list[str] | None = None) -> int:
    parser = _parser()
    args = parser.parse_args(argv)
    if args.version:
        print(f"unseat {import_module('importlib.metadata').version('unseat')}")
        return 0
    if args.command is None:
        parser.print_help(sys.stderr)
        return 2
    try:
        import_module(f"unseat_cli.{args.module}").run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # as under `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except Exception as error:
        if (failure := _known_failure(error)) is None:
            raise
        for line in str(failure).splitlines():
            print(f"error: {line}", file=sys.stderr)
        return 2 if isinstance(failure, InputError) else 1
    return 0


def warn(text: str) -> None:
    print(f"warning: {text}", file=sys.stderr)
