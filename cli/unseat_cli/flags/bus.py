"""The flags of every command that uses NATS."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from unseat.base.errors import InputError
from unseat.base.units import parse_duration, parse_quantity
from unseat_cli.flags import values
from unseat_cli.output.terminal import warn

if TYPE_CHECKING:
    from unseat.bus import Connect

_SHORTEST_RETENTION = 600  # a reader needs the log since the last snapshot
_SMALLEST_SIZE = 2**24
_FILES = {
    "--nats-password-file": "holds the user's password (default: the value of $UNSEAT_NATS_PASSWORD)",
    "--nats-creds": "a user's JWT and NKey seed",
    "--nats-ca": "use TLS, and trust these certificates",
    "--nats-cert": "use TLS, and present this client certificate",
    "--nats-key": "that certificate's key, unless it is in the same file",
}


def add_bus_flags(parser: ArgumentParser, *, service: bool = False, required: bool = True) -> None:
    """Only a `service` may create or change streams."""
    add = parser.add_argument_group("NATS").add_argument
    url = os.environ.get("UNSEAT_NATS_URL") or None
    add(
        "--nats-url",
        metavar="URL",
        type=_nats_url,
        default=url,
        required=required and not url,
        help="a NATS server with JetStream, or several with commas (default: $UNSEAT_NATS_URL)",
    )
    add_cluster_flag(parser)
    add("--nats-user", metavar="NAME", help="log in as this user")
    for flag, purpose in _FILES.items():
        add(flag, metavar="FILE", type=values.file, help=purpose)
    add("--nats-tls-first", action="store_true", help="use TLS from the first byte, for a server with handshake_first")
    if service:
        add("--nats-replicas", metavar="N", type=int, choices=range(1, 6), help="copies of each stream (default: 1)")
        add(
            "--retention",
            metavar="DURATION",
            type=_retention,
            help="how long events and decisions are kept (default: 168h)",
        )
        add(
            "--retention-size",
            metavar="SIZE",
            type=_size,
            help="how much of them is kept, such as 4Gi; NATS reserves it (default: 2.5 million messages)",
        )


def add_cluster_flag(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--cluster",
        type=values.cluster,
        default="default",
        help="names the subjects, streams and Leases (default: default)",
    )


def connector(args: Namespace) -> "Connect":
    """Without --nats-url, a new in-process bus."""
    from unseat.bus.memory import MemoryBus

    if not args.nats_url:
        for name, value in vars(args).items():
            if value and name.startswith(("nats_", "retention")):
                warn(f"--{name.replace('_', '-')} has no effect without --nats-url")
        return MemoryBus().connect

    from unseat.bus import jetstream
    from unseat.bus.settings import Access, Storage

    service = "retention" in args
    password = os.environ.get("UNSEAT_NATS_PASSWORD") or None
    if args.nats_password_file and not args.nats_user:
        raise InputError("--nats-password-file needs --nats-user")
    if args.nats_user and not (args.nats_password_file or password):
        raise InputError("--nats-user needs --nats-password-file or $UNSEAT_NATS_PASSWORD")
    if args.nats_user and args.nats_creds:
        raise InputError("give either --nats-user or --nats-creds")
    if args.nats_key and not args.nats_cert:
        raise InputError("--nats-key needs --nats-cert")
    access = Access(
        role=args.command if service else "reader",
        user=args.nats_user,
        password=password if args.nats_user else None,
        password_file=args.nats_password_file,
        creds=args.nats_creds,
        ca=args.nats_ca,
        cert=args.nats_cert,
        key=args.nats_key,
        tls_first=args.nats_tls_first,
    )
    access.client_options()  # a wrong file ends the command now, where later it would be waited out
    storage = Storage(args.nats_replicas, args.retention, args.retention_size) if service else None
    return partial(jetstream.connect, args.nats_url, args.cluster, access, storage)


def span(text: str) -> float:
    """A Go duration, which may begin with days."""
    days = re.fullmatch(r"([0-9]{1,4})d(.*)", text)
    try:
        return int(days[1]) * 86400 + parse_duration(days[2] or "0") if days else parse_duration(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a duration; write one like 90m, 24h or 7d") from None


def _retention(text: str) -> float:
    if (seconds := span(text)) < _SHORTEST_RETENTION:
        raise ArgumentTypeError("it must be at least 10m, to reach back to the last snapshot")
    return seconds


def _size(text: str) -> int:
    try:
        size = parse_quantity("storage", text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a size; write one like 500Mi or 4Gi") from None
    if size < _SMALLEST_SIZE:
        raise ArgumentTypeError("it must be at least 16Mi")
    return size


def _nats_url(text: str) -> str:
    urls = [url if "://" in url else f"nats://{url}" for url in map(str.strip, text.split(","))]
    try:
        valid = all(url.scheme in ("nats", "tls") and url.hostname and url.port != 0 for url in map(urlsplit, urls))
    except ValueError:
        valid = False
    if not valid:  # it may hold a password, so it is not repeated
        raise ArgumentTypeError("write it like nats://HOST:4222 or tls://HOST:4222")
    return ",".join(urls)
