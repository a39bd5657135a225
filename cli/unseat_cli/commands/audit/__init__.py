"""`unseat audit`."""

from argparse import Namespace

import anyio

from unseat.base.errors import InputError
from unseat_cli.commands.audit import listing, moves, overview, summary
from unseat_cli.flags.bus import connector
from unseat_cli.readers.history import Selection


def run(args: Namespace) -> None:
    selection = Selection.of(args)
    if args.follow and args.until is not None:
        raise InputError("--follow has no end, so it does not go with --until")
    if args.summary and args.durable:
        raise InputError("--summary counts over a span of time, so it does not go with --durable")
    if args.moves and args.durable:
        raise InputError("--moves joins decisions from different times, so it does not go with --durable")
    connect = connector(args)
    if args.summary:
        anyio.run(summary.show, connect, selection, args.output)
    elif args.moves:
        anyio.run(moves.show, connect, selection, args.output)
    elif args.output != "json" and not (args.follow or args.durable):
        anyio.run(overview.show, connect, selection, args.output)
    else:
        anyio.run(listing.Listing(selection, args.output, args.durable).run, connect, args.follow)
