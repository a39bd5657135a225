"""Logs, once each: a brake that comes on, failed steering, and settings that can do nothing."""

import logging
import math

from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat.protocol.status import EvictorStatus
from unseat.rules.policy_warnings import policy_warnings

_POLICY_CHECK_SECONDS = 300  # it may look at every pod
log = logging.getLogger(__name__)


class Warnings:
    """Remembers what it has logged."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._brakes: tuple[str, ...] = ()
        self._steering = ""
        self._about_policy: set[str] = set()
        self._policy_checked_at = -math.inf

    def check(self, status: EvictorStatus, cluster: Cluster) -> list[str]:
        """Logs what is new. Returns the sentence of each brake that has just come on."""
        if status.time >= self._policy_checked_at + _POLICY_CHECK_SECONDS:
            self._policy_checked_at, found = status.time, set(policy_warnings(self._policy, cluster))
            for warning in sorted(found - self._about_policy):
                log.warning("%s", warning)
            self._about_policy |= found
        for brake in sorted(set(self._brakes) - set(status.brakes)):
            log.info("%s is off", brake)
        came_on = [status.brake_details[brake] for brake in status.brakes if brake not in self._brakes]
        for sentence in came_on:
            log.warning("%s", sentence)
        if status.steering_failed and status.steering != self._steering:
            log.warning("steering %s", status.steering)
        self._brakes, self._steering = status.brakes, status.steering
        return came_on
