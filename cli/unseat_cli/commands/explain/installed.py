"""What `explain` can learn of an installation with only a kubeconfig."""

from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass, field

import anyio

from unseat.errors import InputError, Unavailable
from unseat.kube.api import Api, connect
from unseat.policy.rules import Policy
from unseat_cli.commands.explain.events import recent_evictions
from unseat_cli.commands.explain.stories import Story
from unseat_cli.flags.common import DEFAULT_INTERVAL
from unseat_cli.output.terminal import warn
from unseat_cli.readers import leases
from unseat_cli.readers.installation import Installation, choose_installation, find_installations
from unseat_cli.readers.subjects import Subject


@dataclass
class Installed:
    policy: Policy
    cluster: str  # the installation's name
    interval: float
    notes: list[str] = field(default_factory=list)
    evictions: list[Story] = field(default_factory=list)


def read_installed(args: Namespace, subject: Subject) -> Installed:
    """With a bus, whose history and status say more, only the policy is read."""

    async def read() -> Installed:
        async with connect(args.kubeconfig) as api:
            installation = await _find(api, args.cluster)
            stated = args.descheduling_interval != DEFAULT_INTERVAL
            interval = (not stated and installation.interval) or args.descheduling_interval
            installed = Installed(_policy(installation), installation.cluster, interval)
            installed.notes.append(f"The policy is the installed one, from {installation.origin}.")
            if not args.nats_url:
                await _add_activity(api, installation, subject, installed)
            return installed

    return anyio.run(read)


async def _find(api: Api, cluster: str) -> Installation:
    try:
        return choose_installation(await find_installations(api), cluster)
    except Unavailable as error:
        raise Unavailable(f"cannot look for the installed policy: {error}; or give --policy-config-file") from error


def _policy(installation: Installation) -> Policy:
    try:
        return installation.policy()
    except InputError as error:
        head = "the installed policy is invalid; correct it, or give the one in force with --policy-config-file"
        raise InputError(f"{head}\n{error}") from error


async def _add_activity(api: Api, installation: Installation, subject: Subject, installed: Installed) -> None:
    """A user who may not read Leases or Events still gets the verdicts."""
    try:
        found = await leases.find(api, installation.cluster, "evictor", installation.namespace)
        installed.notes += _about_the_evictor(installation, [e for e in found if e.namespace == installation.namespace])
    except Unavailable as error:
        warn(f"cannot tell whether evictions are paused: {error}")
    try:
        installed.evictions = await recent_evictions(api, subject)
    except Unavailable as error:
        warn(f"cannot tell of pods that have gone: {error}")
    installed.notes.append(
        "Open moves, back-offs and evictions older than their Events are known only with --nats-url."
    )


def _about_the_evictor(installation: Installation, found: list[leases.SeenLease]) -> Iterator[str]:
    if installation.dry_run:
        yield "The installation is a dry run, so nothing is being evicted."
    elif not any(lease.holder for lease in found):
        yield "No evictor holds its Lease now, so nothing is being evicted."
    yield from (f"Evictions are paused {lease.pause}" for lease in found if lease.pause)
