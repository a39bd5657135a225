"""Answers for other tools' evictions under `surgeOnEviction`, and is the source of the intents to surge their pods.

Only the leader answers, one request after another, and an admitted pod counts as gone at once. So evictions that
arrive together are counted together, whichever replica's webhook they reach.
"""

from collections.abc import Iterator

from unseat.base.units import format_duration
from unseat.cluster.workloads import workload_name, workload_of
from unseat.model import Pod
from unseat.protocol.messages import ON_EVICTION, Cause, Event, EvictionAsked, Finding, Plan
from unseat.protocol.reasons import Rank, Reason
from unseat_evictor.checks.checks import Checks
from unseat_evictor.checks.delays import denied_until, should_deny
from unseat_evictor.moves.delays import begin_delay, end_delay
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.records import FIRST_BACKOFF, Delay

_WATCH_SECONDS = (
    15  # by then the watch shows an admitted pod's end, unless the API server refused the eviction after all
)
_RETRY_SECONDS = 30  # drains retry every 5 or 10 s, so no surge begins for a caller that has been silent for longer


class Delays:
    """Lasts for one connection to NATS."""

    def __init__(self, context: Context) -> None:
        self._context, self._delays = context, context.records.delays
        self._is_on = context.settings.surge and context.settings.surge_on_eviction
        self._uids = {pod.path: pod.uid for pod in context.cluster.pods.values()} if self._is_on else {}
        self._asked_at: dict[str, float] = {}  # by UID, the last request for each pod that has a delay
        self._connected_at = context.now

    def observe(self, event: Event) -> None:
        """Keeps the index by name, since a request need not give the pod's UID."""
        if self._is_on and isinstance(pod := event.object, Pod):
            if event.what != "removed":
                self._uids[pod.path] = pod.uid
            elif self._uids.get(pod.path) == pod.uid:
                del self._uids[pod.path]

    def answer(self, asked: EvictionAsked, view_is_current: bool) -> str:
        """Why the eviction is denied for now. Empty if it is admitted."""
        context = self._context
        pod = context.cluster.pods.get(self._uids.get(asked.pod, ""))
        if pod is None or asked.uid not in ("", pod.uid):
            return ""
        context.admitted.pop(pod.uid, None)
        denies = view_is_current and should_deny(context, pod)
        if denies and pod.uid not in self._delays.rows:
            begin_delay(context, pod, asked.user)
        if pod.uid in self._delays.rows:
            self._asked_at[pod.uid] = context.now
        if not denies:
            context.admitted[pod.uid] = context.now
            return ""
        timeout = format_duration(context.settings.move_timeout)
        return f"unseat is starting a replacement first, for {timeout} at most; try again"

    def advance(self) -> None:
        """Ends the delays whose time is up, and forgets those whose pod or caller has gone."""
        context, now = self._context, self._context.now
        if not (context.admitted or self._delays.rows or self._asked_at):
            return
        context.admitted = {uid: at for uid, at in context.admitted.items() if 0 <= now - at < _WATCH_SECONDS}
        for delay in self._delays:
            pod, is_moving = context.cluster.pods.get(delay.uid), delay.uid in context.records.moves.rows
            asked_at = self._asked_at.get(delay.uid, self._connected_at)
            if pod is None or not pod.active:
                if not is_moving:  # or it may have gone by our own eviction, whose decision ends the delay
                    self._forget(delay, "the pod has gone", now)
            elif now > asked_at + FIRST_BACKOFF and not is_moving:  # a later request is another drain's
                self._forget(delay, "it was not asked for again", max(asked_at, delay.since))
            elif now >= (until := denied_until(context, pod)):
                end_delay(context, delay, "moveTimeout has passed", until)
        self._asked_at = {uid: at for uid, at in self._asked_at.items() if uid in self._delays.rows}

    def _forget(self, delay: Delay, why: str, ended: float) -> None:
        end_delay(self._context, delay, why, ended)
        self._delays.drop(delay.uid)

    def intents(self) -> Iterator[Intent]:
        """Those that pass the checks, each after the caller has opened a move for the one before."""
        context = self._context
        for uid, asked_at in self._asked_at.items():
            pod, delay = context.cluster.pods.get(uid), context.running_delay(uid)
            is_awaited = context.now < asked_at + _RETRY_SECONDS and uid not in context.admitted
            if pod and delay and is_awaited and uid not in context.records.moves.rows:
                intent = self._intent(pod, delay)
                if not Checks(context).check(intent):
                    yield intent

    def _intent(self, pod: Pod, delay: Delay) -> Intent:
        cluster, detail = self._context.cluster, f"{delay.user} has asked for its eviction"
        finding = Finding(pod.uid, pod.path, pod.node, workload_name(cluster, pod), "evict", Reason.REQUESTED, detail)
        plan = Plan(Cause(*ON_EVICTION, workload_of(cluster, pod).uid), (finding,))
        return Intent(plan, finding, None, Rank.MUST_LEAVE)
