"""What there is to say about one pod. Nothing here does I/O."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from unseat.base.units import format_time
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.model import Pod
from unseat.protocol.messages import Decision, Move, MovePhase, Trigger
from unseat.protocol.reasons import Reason
from unseat.protocol.status import EvictorStatus
from unseat_cli.commands.explain.remedies import CAUSES, OBSTACLES, OTHERS

State = Literal["evicted", "evicting", "left", "would-evict", "waiting", "spared", "unopposed", "unjudged"]
_EVICTION_API = "EvictionByEvictionAPI"
_WOULD_SURGE = "It would move by surge: its replacement starts first, and it is evicted once that is ready."
_STATES: dict[str, State] = {"evict": "would-evict", "wait": "waiting", "spare": "spared"}


class Story(Struct):
    pod: str
    uid: str
    node: str
    workload: str
    state: State = "unopposed"
    strategy: str | None = None
    reason: str | None = None
    outcome: str | None = None
    time: float = 0
    sentences: list[str] = []
    decisions: list[Decision] = []
    remedies: list[str] = []  # each would let it move, as a trial on the model has shown
    replaces: str | None = None  # the pod whose move made this one
    ends: str | None = None  # when its wait ends by itself: soon, in-time or never

    def set_state(self, state: State, strategy: str, reason: str, time: float) -> None:
        """Records the pod's state, and the objection that led to it."""
        self.state, self.strategy, self.reason, self.time = state, strategy, reason, time

    @property
    def has_gone(self) -> bool:
        return self.state in ("evicted", "left")


class Departure(NamedTuple):
    time: float | None  # None if it had begun before the history does
    pod: Pod


def is_leaving(pod: Pod) -> bool:
    return pod.terminating or (pod.finished and (pod.reason == "Evicted" or bool(_remover(pod))))


def foreseen(cluster: Cluster, pod: Pod, verdict: Decision | None) -> Story:
    """From the cluster alone, with no history."""
    story = Story(pod.path, pod.uid, pod.node, workload_name(cluster, pod))
    if pod.terminating:
        story.state, story.sentences = "left", _not_ours(Departure(None, pod))
    elif mark := pod.released:
        story.set_state("evicting", mark.cause[1], mark.reason, mark.since)
        story.sentences += _surging(mark.cause[1], mark.detail, mark.since)
    elif verdict:
        _add_objections(story, [verdict], "unseat would evict it now")
    else:
        story.sentences.append(_unopposed(pod))
    return story


def recorded(
    story: Story, pod: Pod | None, departure: Departure | None, move: Move | None, status: EvictorStatus | None
) -> Story:
    """Completes a story that holds the pod's decisions. `pod` is None once it has gone."""
    real = [each for each in story.decisions if not each.dry_run]
    if eviction := next((each for each in real if each.verdict == "evict" and each.reason != "background"), None):
        _add_eviction(story, eviction, [each for each in real if each.verdict in ("moved", "futile")])
    elif move and move.state in (MovePhase.OPENED, MovePhase.UNSURE, MovePhase.EVICTED):
        story.set_state("evicting", move.cause.strategy, move.reason, move.opened)
        story.sentences.append(f"unseat is evicting it, for {move.cause.strategy}: {move.detail}.")
    elif move and move.state in (MovePhase.RELEASING, MovePhase.SURGING):
        story.set_state("evicting", move.cause.strategy, move.reason, move.opened)
        story.sentences += _surging(move.cause.strategy, move.detail, move.opened)
        story.sentences += [f"Its replacement is on {move.landed}."] if move.landed else []
    elif pod is None or is_leaving(pod):
        story.state, story.time = "left", (departure and departure.time) or 0
        if asked := [each for each in real if each.reason in ("denied", "background")]:
            story.sentences.append(f"It has gone, after unseat asked its controller for that: {asked[-1].detail}.")
        else:
            story.sentences += _not_ours(departure or (Departure(None, pod) if pod else None))
        if wished := [each for each in story.decisions if each.dry_run and each.verdict == "evict"]:
            story.sentences.append(f"A dry run would have evicted it{_at(wished[-1].time)}, {_why(wished[-1])}")
    elif standing := _standing(story.decisions, status):
        _add_objections(story, standing, "This is a dry run; a real one would evict it", dated=True)
    else:
        story.sentences.append(_unopposed(pod))
        if earlier := [each for each in story.decisions if each.verdict in _STATES]:
            story.sentences.append(f"An earlier objection{_at(earlier[-1].time)} has ended; it was {_why(earlier[-1])}")
    undone = [each for each in real if each.surged and each.verdict in ("futile", "withdrawn") and each.owner]
    if undone and story.state not in ("evicted", "evicting"):
        story.sentences.append(f"A surge of it was given up{_at(undone[-1].time)}: {undone[-1].detail}.")
    return story


def add_origin(story: Story, pod: str, what: str, *more: str, certain: bool = True) -> None:
    """Begins a replacement's story with the move that made it. `what` is what unseat did to the earlier `pod`."""
    earlier = "an earlier pod of this name" if pod == story.pod else pod
    story.replaces = pod
    story.sentences[:0] = [f"It {'' if certain else 'probably '}replaces {earlier}, which unseat {what}", *more]


def add_recorded_origin(story: Story, source: Decision | Move) -> None:
    """From the earlier pod's eviction, or from its move while that is open."""
    cause = [_set_off_by(source.trigger)] if source.trigger else []
    if isinstance(source, Decision):
        add_origin(story, source.pod, f"evicted from {source.node}{_at(source.time)}, {_why(source)}", *cause)
    else:
        began = f"began to move off {source.pod.node}{_at(source.opened)}"
        add_origin(story, source.pod.path, f"{began}, for {source.cause.strategy}: {source.detail}.", *cause)


def _surging(strategy: str, detail: str, since: float) -> list[str]:
    return [f"unseat began to move it by surge{_at(since)}, for {strategy}: {detail}.", OBSTACLES[Reason.SURGING]]


def _standing(decisions: Sequence[Decision], status: EvictorStatus | None) -> list[Decision]:
    """A new policy, or the end of a dry run, repeats the objections that hold, and does not withdraw the others."""
    if not decisions:
        return []
    dry_run = status.dry_run if status else decisions[-1].dry_run
    policy = status.policy if status else decisions[-1].policy
    latest = {
        None if dry_run else (each.profile, each.strategy): each  # a dry run gives one verdict a pod
        for each in decisions
        if each.dry_run == dry_run and each.policy in ("", policy)
    }
    standing = [each for each in latest.values() if each.verdict in _STATES]
    return sorted(standing, key=lambda each: list(_STATES).index(each.verdict))


def _add_objections(story: Story, objections: list[Decision], would_evict: str, dated: bool = False) -> None:
    first = objections[0]
    state = "waiting" if first.reason == Reason.BACKGROUND else _STATES[first.verdict]
    story.set_state(state, first.strategy, first.reason, first.time)
    story.decisions = story.decisions or objections
    for each in objections:
        since = f" (as of {format_time(each.time)})" if dated else ""
        if not each.node:
            story.sentences.append(f"It is Pending{since}: {each.detail}.")
            continue
        if each.verdict == "evict" and each.reason != "background":
            story.sentences += [f"{would_evict}{since}, {_why(each)}", *_destination(each, done=False)]
        else:
            stance = "It is spared" if each.verdict == "spare" else "It is waiting to be evicted"
            story.sentences.append(f"{stance}{' in a dry run' * each.dry_run}{since}, {_why(each)}")
            story.sentences += [_WOULD_SURGE] if each.surged else []
        story.sentences += filter(None, [OBSTACLES.get(each.reason) or CAUSES.get(each.reason)])


def _add_eviction(story: Story, eviction: Decision, outcomes: list[Decision]) -> None:
    story.set_state("evicted", eviction.strategy, eviction.reason, eviction.time)
    story.sentences.append(f"unseat evicted it{_at(eviction.time)}, {_why(eviction)}")
    story.sentences += [_set_off_by(eviction.trigger)] if eviction.trigger else []
    story.sentences += _destination(eviction, done=True)
    if outcome := next((each for each in reversed(outcomes) if each.time >= eviction.time), None):
        story.outcome = outcome.verdict
        judged = "The move succeeded" if outcome.verdict == "moved" else "The move was futile"
        story.sentences.append(f"{judged}{_at(outcome.time)}: {outcome.detail}.")
    else:
        story.sentences.append("The move has no outcome yet.")


def _set_off_by(trigger: Trigger) -> str:
    causes = {
        "start": "unseat first looked at the cluster",
        "time": "a deadline passed",
        "move": "another pod was moved",
    }
    event = f"{trigger.kind} {trigger.name} was {trigger.what}"
    return f"The objection arose when {causes.get(trigger.what, event)},{_at(trigger.time)}."


def _not_ours(departure: Departure | None) -> list[str]:
    if departure is None:
        return ["It has gone, and no eviction of it by unseat is on record."]
    remover = _remover(departure.pod) or ("TerminationByKubelet" if departure.pod.reason == "Evicted" else "")
    if remover == _EVICTION_API and departure.time is None:
        return ["It was evicted through the Eviction API. Only a history that reaches back to then can tell by whom."]
    if not (remover or departure.pod.terminating):  # a watcher that was running would have seen it terminate
        noticed = f" That was noticed{_at(departure.time)}." if departure.time else ""
        return [f"It went during a gap in the history, so there is no record of who removed it.{noticed}"]
    how = f"removed by {OTHERS.get(remover, remover)}" if remover else "deleted without an eviction"
    when = f",{_at(departure.time)}" if departure.time else ""
    return ["It was not unseat that evicted it.", f"It was {how}{when}."]


def _remover(pod: Pod) -> str:
    marks = (each for each in pod.conditions if (each.type, each.status) == ("DisruptionTarget", "True"))
    return next((each.reason for each in marks), "")


def _unopposed(pod: Pod) -> str:
    return "No strategy objects to it." if pod.node else "It is not on a node, so there is nothing to evict."


def _why(decision: Decision) -> str:
    return f"for {decision.strategy} in the profile {decision.profile}: {decision.detail}."


def _destination(decision: Decision, done: bool) -> list[str]:
    if decision.steered:
        verb = "was to be steered" if done else "would be steered"
    else:
        verb = "was expected to go" if done else "would probably go"
    sentences = [f"Its replacement {verb} to {decision.target}."] if decision.target else []
    if decision.surged:
        sentences.append(
            "It moved by surge: its replacement was ready before it was evicted." if done else _WOULD_SURGE
        )
    if decision.group:
        sentences.append(f"It is one of several moves that only help together, to clear node {decision.group}.")
    return sentences


def _at(moment: float) -> str:
    return f" at {format_time(moment)}"
