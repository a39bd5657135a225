"""`unseat pause` and `resume`. The pause is an annotation on the evictor's Lease, read before each eviction."""

import getpass
import json
from argparse import Namespace
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import anyio
import msgspec

from unseat.base.errors import InputError, Unavailable
from unseat.kube.api import Api, connect
from unseat.kube.lease import EVICTOR_OF, PAUSED, default_namespace, lease_name, leases_path
from unseat.protocol.pauses import Pause
from unseat_cli.output.terminal import paragraph
from unseat_cli.readers import leases
from unseat_cli.readers.leases import SeenLease

_WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def run(args: Namespace) -> None:
    async def change() -> tuple[SeenLease, SeenLease]:
        async with connect(args.kubeconfig) as api:
            found = await leases.find(api, args.cluster, "evictor", args.namespace, args.lease)
            lease = choose(found, args.namespace, args.lease) or await _expected(api, args)
            pause = await _new_pause(api, args) if args.command == "pause" else None
            return lease, await _mark(api, lease, args.cluster, pause)

    before, lease = anyio.run(change)
    if args.output == "json":
        result = {"paused": lease.paused, "lease": lease.path, "evictor": lease.holder}
        print(json.dumps(result | ({"pause": msgspec.to_builtins(lease.pause)} if lease.pause else {}), indent=2))
    else:
        print("\n".join(map(paragraph, _sentences(lease, before.pause, args.namespace))))


def _sentences(lease: SeenLease, earlier: Pause | None, namespace: str | None) -> Iterator[str]:
    if lease.holder:
        what = "Paused: {} begins no more evictions" if lease.paused else "Resumed: {} may evict again"
        yield f"{what.format(f'the evictor {leases.evictor_name(lease.holder)}')}. Its Lease is {lease.path}."
    else:
        what = "start paused" if lease.paused else "not be paused"
        yield f"No running evictor holds the Lease {lease.path}. One that takes it will {what}."
        if not namespace:
            yield "An evictor in a pod uses that pod's namespace; if it is another, give it with --namespace."
    if lease.pause:
        yield f"Evictions are paused {lease.pause}"
    if earlier:
        yield f"Before this, they were paused {earlier}"


async def _new_pause(api: Api, args: Namespace) -> Pause:
    """Its author is the user as the API server knows them. Before Kubernetes 1.28, it is their login name."""
    reply = await api.call("POST", _WHO_AM_I, {})
    author = (
        msgspec.json.decode(reply.body)["status"]["userInfo"]["username"] if reply.code == 201 else getpass.getuser()
    )
    now = datetime.now(UTC)
    return Pause(author, now, args.reason, now + timedelta(seconds=args.length) if args.length else None)


def choose(found: list[SeenLease], namespace: str | None, name: str | None) -> SeenLease | None:
    """The Lease that the user must mean."""
    meant = [each for each in found if namespace in (None, each.namespace) and name in (None, each.name)]
    running = [each for each in found if each.holder]
    if running and not any(each.holder for each in meant):
        where = ", ".join(each.path for each in running)
        raise InputError(f"nothing was changed: the running evictor's Lease is {where}, which the flags leave out")
    candidates = [each for each in meant if each.holder] or meant
    if len(candidates) > 1:
        names = ", ".join(each.path for each in candidates)
        raise InputError(f"nothing was changed: choose among the Leases {names} with --namespace or --lease")
    return candidates[0] if candidates else None


async def _expected(api: Api, args: Namespace) -> SeenLease:
    """No evictor has run yet. After a dry run, the watcher's Lease shows where it will."""
    watchers = [] if args.namespace else await leases.find(api, args.cluster, "watcher", None)
    watchers = [each for each in watchers if each.holder] or watchers
    namespace = args.namespace or (watchers[0].namespace if len(watchers) == 1 else default_namespace())
    return SeenLease(namespace, args.lease or lease_name(args.cluster, "evictor"), None)


async def _mark(api: Api, lease: SeenLease, cluster: str, pause: Pause | None) -> SeenLease:
    collection, notes = leases_path(lease.namespace), {"annotations": {PAUSED: pause and pause.annotation}}
    verb, reply = "patch", await api.call("PATCH", f"{collection}/{lease.name}", {"metadata": notes})
    if reply.code == 404 and not pause:
        return lease
    if reply.code == 404:
        metadata = {"name": lease.name, "labels": {EVICTOR_OF: cluster}, **notes}
        verb, reply = "create", await api.call("POST", collection, {"metadata": metadata})
        if reply.code == 409:  # an evictor has just started
            return await _mark(api, lease, cluster, pause)
        if reply.code == 404:
            raise Unavailable(f"there is no namespace {lease.namespace}")
    if reply.code not in (200, 201):
        raise api.refusal(reply, verb, leases.RESOURCE)
    return leases.seen(msgspec.json.decode(reply.body))
