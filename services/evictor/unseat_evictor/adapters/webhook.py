"""The admission webhooks, which every replica of the evictor serves.

/steer gates new pods for steering, and never denies one. /evict delays other tools' evictions for `surgeOnEviction`.
"""

import base64
import time

import anyio
import msgspec
from aiohttp import web

from unseat.base.errors import InputError
from unseat.base.wellknown import STEERING_CHECK
from unseat.bus import Connect, Entry
from unseat.protocol.messages import REQUESTS_SUBJECT, EvictionAnswered, MovesChanged, UnknownVersion
from unseat.runtime.endpoints import Https
from unseat.runtime.reading import read_log_entry
from unseat.runtime.supervision import Readiness, retry_forever, skip
from unseat_evictor.adapters import metrics
from unseat_evictor.adapters.eviction_review import eviction_in, uid_in
from unseat_evictor.adapters.relay import Relay
from unseat_evictor.state.admission import ExpectedPods, NewPod, Patch, gate_patch

_MOST_BYTES = 4 * 2**20  # the API server takes no object above 3 MiB
_SUBJECTS = ("control.MovesChanged", REQUESTS_SUBJECT)


class _Options(msgspec.Struct, rename="camel"):
    field_manager: str = ""


class _Request(msgspec.Struct, rename="camel"):
    uid: str
    operation: str = ""
    dry_run: bool | None = None
    options: _Options | None = None
    object: NewPod | None = None


class _Review(msgspec.Struct):
    request: _Request


_REVIEW = msgspec.json.Decoder(_Review)


class Webhook:
    """A service that answers at both paths. It outlasts terms as leader, and edits of the policy."""

    def __init__(self, https: Https, connect: Connect, cluster: str) -> None:
        self._https, self._connect, self._cluster = https, connect, cluster
        self._expected, self.relay = ExpectedPods(), Relay()
        self._own_token = ""  # the start of the tokens of this process's announcements
        self._readiness = Readiness("the webhook is connecting to the bus")

    def not_ready(self) -> str | None:
        return self._readiness.reason

    def take_own(self, announcements: list[MovesChanged], connection_id: str) -> None:
        """The leader tells its own webhook directly, so that it knows before the eviction is sent."""
        self._own_token = connection_id
        for announcement in announcements:
            self._expected.take(announcement, time.monotonic())

    async def run(self) -> None:
        app = web.Application(client_max_size=_MOST_BYTES)
        app.add_routes([web.post("/steer", self._steer), web.post("/evict", self._evict)])
        runner, (host, port) = web.AppRunner(app, access_log=None, shutdown_timeout=1), self._https.address
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host or None, port, ssl_context=self._https.context).start()
            except (OSError, UnicodeError) as error:
                why = getattr(error, "strerror", None) or error
                raise InputError(f"--webhook-address {host}:{port}: {why}") from error
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._https.follow_files)
                await retry_forever(self._follow_log, self._readiness)
        finally:
            with anyio.CancelScope(shield=True):
                await runner.cleanup()

    async def _follow_log(self) -> None:
        """From the log's end, since only moves that were announced a moment ago count."""
        async with self._connect() as bus, bus.read((await bus.bounds())[1]) as reader:
            self._readiness.clear()
            with self.relay.connected_to(bus):
                while True:
                    for entry in await reader.receive():
                        if entry.subject in _SUBJECTS:
                            self._take(entry)

    def _take(self, entry: Entry) -> None:
        try:
            message = read_log_entry(entry.subject, entry.data)
        except (ValueError, UnknownVersion) as error:
            skip("message", error)
            return
        if isinstance(message, EvictionAnswered):
            self.relay.take(message)
        elif isinstance(message, MovesChanged) and not (self._own_token and message.token.startswith(self._own_token)):
            self._expected.take(message, time.monotonic())

    async def _steer(self, request: web.Request) -> web.Response:
        began = time.perf_counter()
        try:
            asked = _REVIEW.decode(await request.read()).request
        except (ValueError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not an AdmissionReview of a pod: {error}\n") from error
        response: dict[str, object] = {"uid": asked.uid, "allowed": True}
        if patch := self._patch_for(asked):
            response |= {"patchType": "JSONPatch", "patch": base64.b64encode(msgspec.json.encode(patch)).decode()}
        metrics.WEBHOOK_SECONDS.observe(time.perf_counter() - began)
        return _reply(response)

    async def _evict(self, request: web.Request) -> web.Response:
        body = await _read_start(request)
        response: dict[str, object] = {"uid": uid_in(body), "allowed": True}
        if denial := await self.review_eviction(body):
            # The Eviction API refuses in this way for a PodDisruptionBudget, so every drain tries again.
            response |= {"allowed": False, "status": {"code": 429, "reason": "TooManyRequests", "message": denial}}
        return _reply(response)

    async def review_eviction(self, body: bytes) -> str:
        """Why the eviction in this AdmissionReview is denied for now. Empty if it is admitted."""
        if (eviction := eviction_in(body)) is None:
            return ""
        denial = await self.relay.ask(*eviction)
        metrics.EVICTION_ANSWERS.labels("denied" if denial else "admitted").inc()
        return denial

    def _patch_for(self, asked: _Request) -> Patch:
        if asked.operation != "CREATE" or asked.object is None:
            return []
        if asked.dry_run:  # only the evictor's own check of steering gets the gate
            is_check = asked.options is not None and asked.options.field_manager == STEERING_CHECK
            return gate_patch(asked.object, self._cluster, wanted=is_check)
        return self._expected.patch_for(asked.object, self._cluster, time.monotonic())


async def _read_start(request: web.Request) -> bytes:
    """The body. One that is too long is cut off, and so counts as malformed."""
    body = bytearray()
    while len(body) < _MOST_BYTES and (chunk := await request.content.read(_MOST_BYTES - len(body))):
        body += chunk
    return bytes(body)


def _reply(response: dict[str, object]) -> web.Response:
    review = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
    return web.Response(body=msgspec.json.encode(review), content_type="application/json")
