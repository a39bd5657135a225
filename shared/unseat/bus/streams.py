"""The four streams of a cluster: their names, and how they are made and kept as asked."""

import logging
import re
import time
from datetime import datetime
from typing import Any

from unseat.base.errors import Unavailable
from unseat.bus import Full, Usage
from unseat.bus.link import STREAM_NOT_FOUND, Forbidden, Link, Refused
from unseat.bus.settings import Storage

Config = dict[str, Any]
_NANOSECONDS = 10**9
_WEEK = 7 * 86400 * _NANOSECONDS
_NAME_IN_USE, _SIZE_REQUIRED = 10058, 10113
_FULL = re.compile(r"unseat: the store was full at ([0-9]+\.[0-9]+) \((.*)\)")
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


async def _create(link: Link, config: Config, storage: Storage) -> None:
    """The buckets get a size only in an account that demands one, since NATS reserves it, and a full one stops us."""
    create = f"STREAM.CREATE.{config['name']}"
    try:
        await link.call(create, **config)
    except Refused as error:
        if error.code != _SIZE_REQUIRED:
            raise
        if not storage.size:
            raise Refused(f"{link.where}: this account has max_bytes_required; give --retention-size", 0) from None
        await link.call(create, **config, max_bytes=storage.size // (16 if config["name"].startswith("KV_") else 2))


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
                await _create(link, default | asked, storage)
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


async def usage(link: Link, name: str) -> Usage:
    info = await link.call(f"STREAM.INFO.{name}")
    config, state = info["config"], info["state"]
    first, last = (datetime.fromisoformat(state[end]).timestamp() for end in ("first_ts", "last_ts"))
    most_messages, most_bytes = max(config["max_msgs"], 0), max(config["max_bytes"], 0)
    return Usage(
        first, last, state["messages"], state["bytes"], most_messages, most_bytes, config["max_age"] / _NANOSECONDS
    )


# A full store takes no message that says so, and a reader may not ask the server. But a description can still change.


async def note_full(link: Link, cluster: str) -> None:
    config = (await link.call(f"STREAM.INFO.KV_unseat-{cluster}"))["config"]
    description = f"unseat: the store was full at {time.time()} ({link.full})"
    await link.call(f"STREAM.UPDATE.{config['name']}", **config | {"description": description})


async def last_full(link: Link, cluster: str) -> Full | None:
    config = (await link.call(f"STREAM.INFO.KV_unseat-{cluster}"))["config"]
    noted = _FULL.fullmatch(config.get("description", ""))
    return Full(float(noted[1]), noted[2]) if noted else None
