"""Reads the AdmissionReview of an eviction. Whatever cannot be read is admitted."""

import re
from typing import Annotated, NamedTuple

import msgspec
from msgspec import Meta, Struct, field

from unseat_evictor.adapters.calls import REQUESTED_BY

_Name = Annotated[str, Meta(max_length=253)]  # the longest that an object may have
_LONGEST_USER = 256  # it goes into records, decisions and the pod's mark
# The API server writes this before any other `uid`, so it is found also in a body that was cut off.
_UID = re.compile(rb'"uid"\s*:\s*"([\w-]{1,128})"')


class _Preconditions(Struct):
    uid: _Name | None = None


class _DeleteOptions(Struct, rename="camel"):
    preconditions: _Preconditions | None = None
    dry_run: list[str] | None = None  # where `kubectl drain --dry-run=server` says so


class _Metadata(Struct):
    annotations: dict[str, str] | None = None


class _Eviction(Struct, rename="camel"):
    metadata: _Metadata = field(default_factory=_Metadata)
    delete_options: _DeleteOptions | None = None


class _User(Struct):
    username: str = ""


class _Request(Struct, rename="camel"):
    name: _Name
    namespace: _Name
    object: _Eviction
    operation: str
    sub_resource: str
    dry_run: bool | None = None
    user_info: _User = field(default_factory=_User)


class _Review(Struct):
    request: _Request


class _Identified(Struct):
    uid: str


class _AnyReview(Struct):
    request: _Identified


_REVIEW, _ANY_REVIEW = msgspec.json.Decoder(_Review), msgspec.json.Decoder(_AnyReview)


class RequestedEviction(NamedTuple):
    pod: str  # namespace/name
    uid: str  # empty unless the request has it as a precondition
    user: str


def uid_in(body: bytes) -> str:
    """The request's UID, which the reply has to repeat."""
    try:
        return _ANY_REVIEW.decode(body).request.uid
    except (ValueError, RecursionError):
        return found[1].decode() if (found := _UID.search(body)) else ""


def eviction_in(body: bytes) -> RequestedEviction | None:
    """None for a malformed request, a dry run, and an eviction that any unseat has sent."""
    try:
        request = _REVIEW.decode(body).request
    except (ValueError, RecursionError):
        return None
    options = request.object.delete_options or _DeleteOptions()
    is_ours = (request.object.metadata.annotations or {}).get(REQUESTED_BY) == "unseat"
    if (
        (request.operation, request.sub_resource) != ("CREATE", "eviction")
        or request.dry_run
        or options.dry_run
        or is_ours
    ):
        return None
    uid, user = options.preconditions and options.preconditions.uid, request.user_info.username[:_LONGEST_USER]
    return RequestedEviction(f"{request.namespace}/{request.name}", uid or "", user or "an unknown user")
