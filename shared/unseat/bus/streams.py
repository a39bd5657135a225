"""The four streams of a cluster: their names, and how they are made and kept as asked."""

import logging
from typing import Any

from unseat.bus.link import STREAM_NOT_FOUND, Forbidden, Link, Refused
from unseat.bus.settings import Storage
from unseat.errors import Unavailable

Config = dict[str, Any]
_NANOSECONDS = 10**9
_WEEK = 7 * 86400 * _NANOSECONDS
_NAME_IN_USE = 10058
_DESCRIPTION = "unseat"
log = logging.getLogger(__name__)


def _defaults(cluster: str) -> list[tuple[Config, float]]:
    """Each with its share of the size. A default limit is a count, since NATS reserves all of a limit in bytes."""
    name, prefix = f"unseat-{cluster}", f"unseat.{cluster}"
    history = {"max_age": _WEEK, "description": _DESCRIPTION}
    bucket = {"discard": "new", "allow_rollup_hdrs": True}
    events = [f"{prefix}.{root}.>" for root in ("event", "plan", "control")]
    records = {"max_msgs_per_subject": 1, "deny_delete": True}
    return [
        (history | {"name": f"{name}-log", "subjects": events, "max_msgs": 2_000_000}, 0.8),
        (history | {"name": f"{name}-decisions", "subjects": [f"{prefix}.decision.>"], "max_msgs": 500_000}, 0.2),
        (bucket | records | {"name": f"KV_{name}", "subjects": [f"$KV.{name}.>"]}, 0),
        (bucket | {"name": f"OBJ_{name}", "subjects": [f"$O.{name}.C.>", f"$O.{name}.M.>"], "allow_direct": True}, 0),
    ]


def _asked(storage: Storage, share: float) -> Config:
    asked: Config = {"num_replicas": storage.replicas} if storage.replicas else {}
    if share and storage.seconds:
        asked["max_age"] = int(storage.seconds * _NANOSECONDS)
    if share and storage.size:
        asked |= {"max_bytes": int(storage.size * share), "max_msgs": -1}
    return asked


def _carried_over(found: Config, default: Config) -> Config:
    """The first release made the log without a description, and kept it for an hour."""
    if not found["name"].endswith("-log") or found.get("description") or found["max_age"] != 3600 * _NANOSECONDS:
        return {}
    unlimited = found["max_bytes"] <= 0 and found["max_msgs"] <= 0
    return {key: default[key] for key in ("max_age", "description", *(["max_msgs"] if unlimited else []))}


async def _info(link: Link, name: str) -> dict[str, Any] | None:
    try:
        return await link.call(f"STREAM.INFO.{name}")
    except Refused as error:
        if error.code == STREAM_NOT_FOUND:
            return None
        raise


async def require(link: Link, cluster: str) -> None:
    if not await _info(link, f"unseat-{cluster}-log"):
        raise Unavailable(
            f"{link.where} holds no cluster named {cluster!r}; check --cluster, and that a watcher has run"
        )


async def provide(link: Link, cluster: str, storage: Storage) -> None:
    """Where permissions leave this to the watcher, the other services wait for it."""
    for default, share in _defaults(cluster):
        name, asked = default["name"], _asked(storage, share)
        info = await _info(link, name)
        found = info["config"] if info else None
        if info and (storage.replicas or 1) > 1 and not info.get("cluster", {}).get("name"):
            # A lone server refuses this for a new stream, but 2.9 takes it as a change and keeps one copy.
            raise Unavailable(f"{link.where}: replicas > 1 not supported in non-clustered mode, for the stream {name}")
        try:
            if found is None:
                await link.call(f"STREAM.CREATE.{name}", **default | asked)
            elif (wanted := found | _carried_over(found, default) | asked) != found:
                wanted["description"] = found.get("description") or _DESCRIPTION
                await link.call(f"STREAM.UPDATE.{name}", **wanted)
                log.info("changed the stream %s: %s", name, {k: v for k, v in wanted.items() if found.get(k) != v})
        except Forbidden:
            if found is None:
                raise Unavailable(f"{link.where}: waiting for the watcher; this user may not create {name}") from None
            log.warning("left the stream %s as it is, since this user may not change it", name)
        except Refused as error:
            if error.code != _NAME_IN_USE:  # another service was quicker
                raise Unavailable(f"{error}, for the stream {name}") from error
