"""A move's state machine. docs/architecture.md draws it."""

from enum import Enum, auto
from typing import Any

from msgspec.structs import replace

from unseat.protocol.messages import Move, MovePhase, SteeringPhase


class MoveEvent(Enum):
    """Something that happens to a move."""

    # From the request to the Eviction API.
    ACCEPTED = auto()
    NOT_FOUND = auto()
    NO_REPLY = auto()  # also after a reconnect or a change of leader, which lose the reply
    DENIED = auto()
    CALLED_OFF = auto()  # the last checks failed, or the API server refused
    WANTED_AGAIN = auto()
    # From the watch, or from reading the pod.
    POD_GONE = auto()
    POD_UNTOUCHED = auto()
    MIGRATION_BEGAN = auto()  # the pod's own controller is moving it
    MIGRATION_ABANDONED = auto()
    REPLACEMENT_CHANGED = auto()  # it appeared, was bound or failed
    REPLACEMENT_READY = auto()
    NOT_REPLACED = auto()
    RELEASED = auto()  # the pod has the mark of a surge
    GIVEN_BACK = auto()  # it has that no longer, or never got it
    # From a planner, from the checks, and from the clock.
    GIVEN_UP = auto()  # a surge is to be undone
    LANDED_WITHOUT_GAIN = auto()
    TIMED_OUT = auto()


CLOSED = None
TRANSITIONS: dict[MovePhase, dict[MoveEvent, MovePhase | None]] = {
    MovePhase.OPENED: {
        MoveEvent.ACCEPTED: MovePhase.EVICTED,
        MoveEvent.NOT_FOUND: MovePhase.VANISHED,
        MoveEvent.NO_REPLY: MovePhase.UNSURE,
        MoveEvent.DENIED: MovePhase.DENIED,
        MoveEvent.CALLED_OFF: CLOSED,
        MoveEvent.REPLACEMENT_CHANGED: MovePhase.OPENED,  # the watch can be faster than the reply
    },
    MovePhase.UNSURE: {
        MoveEvent.POD_GONE: MovePhase.EVICTED,
        MoveEvent.POD_UNTOUCHED: MovePhase.RETRY,
    },
    MovePhase.RETRY: {
        MoveEvent.POD_GONE: MovePhase.EVICTED,
        MoveEvent.WANTED_AGAIN: MovePhase.OPENED,
        MoveEvent.TIMED_OUT: CLOSED,
    },
    MovePhase.VANISHED: {
        MoveEvent.POD_GONE: CLOSED,
        MoveEvent.TIMED_OUT: CLOSED,
    },
    MovePhase.DENIED: {
        MoveEvent.POD_GONE: MovePhase.EVICTED,
        MoveEvent.MIGRATION_BEGAN: MovePhase.DENIED,
        MoveEvent.MIGRATION_ABANDONED: CLOSED,
        MoveEvent.TIMED_OUT: CLOSED,
    },
    MovePhase.RELEASING: {
        MoveEvent.ACCEPTED: MovePhase.SURGING,
        MoveEvent.NO_REPLY: MovePhase.SURGING,  # the watch will tell
        MoveEvent.NOT_FOUND: MovePhase.VANISHED,
        MoveEvent.CALLED_OFF: CLOSED,
        MoveEvent.RELEASED: MovePhase.RELEASING,
        MoveEvent.REPLACEMENT_CHANGED: MovePhase.RELEASING,
    },
    MovePhase.SURGING: {
        MoveEvent.RELEASED: MovePhase.SURGING,
        MoveEvent.REPLACEMENT_CHANGED: MovePhase.SURGING,
        MoveEvent.REPLACEMENT_READY: MovePhase.OPENED,
        MoveEvent.GIVEN_UP: MovePhase.RESTORING,
        MoveEvent.TIMED_OUT: MovePhase.RESTORING,
        MoveEvent.LANDED_WITHOUT_GAIN: MovePhase.RESTORING,
        MoveEvent.GIVEN_BACK: MovePhase.RESTORING,
        MoveEvent.POD_GONE: MovePhase.RESTORING,
    },
    MovePhase.RESTORING: {
        MoveEvent.GIVEN_BACK: CLOSED,
        MoveEvent.POD_GONE: CLOSED,
    },
    MovePhase.EVICTED: {
        MoveEvent.POD_GONE: MovePhase.EVICTED,  # for good, and with no replacement so far
        MoveEvent.REPLACEMENT_CHANGED: MovePhase.EVICTED,
        MoveEvent.LANDED_WITHOUT_GAIN: MovePhase.EVICTED,
        MoveEvent.REPLACEMENT_READY: CLOSED,
        MoveEvent.NOT_REPLACED: CLOSED,
        MoveEvent.TIMED_OUT: CLOSED,
    },
}
# These rows come first for a move that is opened for a second attempt, since the first request may still take effect.
WHEN_RETRYING: dict[MoveEvent, MovePhase] = {
    MoveEvent.NOT_FOUND: MovePhase.UNSURE,
    MoveEvent.CALLED_OFF: MovePhase.RETRY,
}
# And these for the eviction that ends a surge, which leaves a pod that has to be given back if it fails.
WHEN_SURGED: dict[tuple[MovePhase, MoveEvent], MovePhase] = {
    (MovePhase.OPENED, MoveEvent.CALLED_OFF): MovePhase.SURGING,
    (MovePhase.OPENED, MoveEvent.NOT_FOUND): MovePhase.SURGING,
    (MovePhase.OPENED, MoveEvent.DENIED): MovePhase.RESTORING,
    (MovePhase.UNSURE, MoveEvent.POD_UNTOUCHED): MovePhase.SURGING,
}
# Steering is a field of its own, since the replacement can appear before the eviction's reply.
STEERING_TRANSITIONS: dict[SteeringPhase, tuple[SteeringPhase, ...]] = {
    SteeringPhase.EXPECTED: (SteeringPhase.NOMINATED, SteeringPhase.MISSED, SteeringPhase.DROPPED),
    SteeringPhase.NOMINATED: (SteeringPhase.ON_TARGET, SteeringPhase.MISSED, SteeringPhase.DROPPED),
}


def transition(move: Move, event: MoveEvent, **changes: Any) -> Move | None:
    """The move after the event, with `changes` to its fields, or None if the event closes it.

    An event that the table does not list for the move's phase is a bug, and raises KeyError.
    """
    phase = TRANSITIONS[move.state][event]
    if move.state is MovePhase.SURGING and event is MoveEvent.POD_GONE and move.attempt > 1:
        phase = MovePhase.EVICTED  # an earlier request has taken effect after all
    elif move.surge:
        phase = WHEN_SURGED.get((move.state, event), phase)
    elif move.state is MovePhase.OPENED and move.attempt > 1:
        phase = WHEN_RETRYING.get(event, phase)
    if event is MoveEvent.DENIED and move.steering is SteeringPhase.EXPECTED:  # no new pod is due at a known time
        changes["steering"] = SteeringPhase.DROPPED
    return None if phase is CLOSED else replace(move, state=phase, **changes)


def steering_transition(move: Move, phase: SteeringPhase) -> Move:
    """The move with its steering in the next phase. One that the table does not list is a bug, and raises KeyError."""
    if phase not in STEERING_TRANSITIONS[move.steering]:
        raise KeyError(phase)
    return replace(move, steering=phase)
