"""What `explain` learns from a live cluster besides its objects: the installed policy, a pause, recent evictions."""

from argparse import Namespace

import anyio

from unseat.base.errors import InputError, Unavailable
from unseat.kube.api import Api, connect
from unseat.policy.rules import Policy
from unseat_cli.commands.explain.events import Event, recent_events
from unseat_cli.output.terminal import warn
from unseat_cli.readers import leases
from unseat_cli.readers.installation import Installation, choose_installation, find_installations
from unseat_cli.readers.subjects import Subject


def read_installation(args: Namespace) -> tuple[Installation, Policy]:
    async def read() -> Installation:
        async with connect(args.kubeconfig) as api:
            return await _find(api, args.cluster)

    installation = anyio.run(read)
    return installation, _policy(installation)


async def _find(api: Api, cluster: str) -> Installation:
    try:
        return choose_installation(await find_installations(api), cluster)
    except Unavailable as error:
        error.args = (f"cannot look for the installed policy: {error}; or give --policy-config-file",)
        raise


def _policy(installation: Installation) -> Policy:
    try:
        return installation.policy()
    except InputError as error:
        head = "the installed policy is invalid; correct it, or give the one in force with --policy-config-file"
        raise InputError(f"{head}\n{error}") from error


def read_activity(
    args: Namespace, subject: Subject, installation: Installation | None
) -> tuple[list[Event], list[str]]:
    """Recent Events, and notes on why nothing is evicted now. Whoever may not read those still gets the verdicts."""

    async def read() -> tuple[list[Event], list[str]]:
        events, notes = list[Event](), list[str]()
        async with connect(args.kubeconfig) as api:
            try:
                events = await recent_events(api, subject.only_namespace)
            except Unavailable as error:
                warn(f"cannot tell of pods that have gone: {error}")
            try:
                notes = await _about_the_evictor(api, args.cluster, installation)
            except (Unavailable, InputError) as error:
                warn(f"cannot tell whether evictions are paused: {error}")
        return events, notes

    return anyio.run(read)


async def _about_the_evictor(api: Api, cluster: str, installation: Installation | None) -> list[str]:
    cluster, namespace = (installation.cluster, installation.namespace) if installation else (cluster, None)
    found = [
        each for each in await leases.find(api, cluster, "evictor", namespace) if namespace in (None, each.namespace)
    ]
    notes = [f"Evictions are paused {lease.pause}" for lease in found if lease.pause]
    if installation and installation.dry_run:
        notes.append("The installation is a dry run, so nothing is being evicted.")
    elif installation and not any(lease.holder for lease in found):
        notes.append("No evictor holds its Lease now, so nothing is being evicted.")
    return notes
