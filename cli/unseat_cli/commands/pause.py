"""`unseat pause` and `resume`. The pause is an annotation on the evictor's Lease, read before each eviction."""

import json
from argparse import Namespace

import anyio
import msgspec

from unseat.errors import InputError, Unavailable
from unseat.kube.api import Api, connect
from unseat.kube.lease import EVICTOR_OF, PAUSED, default_namespace, lease_name, leases_path
from unseat_cli.output.terminal import plain
from unseat_cli.readers import leases
from unseat_cli.readers.leases import SeenLease


def run(args: Namespace) -> None:
    async def change() -> SeenLease:
        async with connect(args.kubeconfig) as api:
            found = await leases.find(api, args.cluster, "evictor", args.namespace, args.lease)
            lease = choose(found, args.namespace, args.lease) or await _expected(api, args)
            return await _mark(api, lease, args.cluster, paused=args.command == "pause")

    lease = anyio.run(change)
    if args.output == "json":
        print(json.dumps({"paused": lease.paused, "lease": lease.path, "evictor": lease.holder}, indent=2))
    elif lease.holder:
        what = "Paused: {} begins no more evictions" if lease.paused else "Resumed: {} may evict again"
        print(f"{what.format(f'the evictor {plain(lease.holder)}')}. Its Lease is {lease.path}.")
    else:
        print(f"No running evictor holds the Lease {lease.path}. One that takes it will ", end="")
        print("start paused." if lease.paused else "not be paused.")
        if not args.namespace:
            print("An evictor in a pod uses that pod's namespace; if it is another, give it with --namespace.")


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
    return SeenLease(namespace, args.lease or lease_name(args.cluster, "evictor"), None, False)


async def _mark(api: Api, lease: SeenLease, cluster: str, paused: bool) -> SeenLease:
    collection, notes = leases_path(lease.namespace), {"annotations": {PAUSED: "true" if paused else None}}
    verb, reply = "patch", await api.call("PATCH", f"{collection}/{lease.name}", {"metadata": notes})
    if reply.code == 404 and not paused:
        return lease
    if reply.code == 404:
        metadata = {"name": lease.name, "labels": {EVICTOR_OF: cluster}, **notes}
        verb, reply = "create", await api.call("POST", collection, {"metadata": metadata})
        if reply.code == 409:  # an evictor has just started
            return await _mark(api, lease, cluster, paused)
        if reply.code == 404:
            raise Unavailable(f"there is no namespace {lease.namespace}")
    if reply.code not in (200, 201):
        raise api.refusal(reply, verb, leases.RESOURCE)
    return leases.seen(msgspec.json.decode(reply.body))
