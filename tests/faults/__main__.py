"""`python -m tests.faults SEEDS` runs that many seeds, and `--tell SEED` prints one seed's whole story."""

import argparse
import json
import logging
import math
import os
import sys
from collections import Counter
from unittest.mock import patch

from tests.faults.stage import play
from unseat.model import Pod
from unseat.rules import move_cooldown
from unseat.scheduling import preemption
from unseat_evictor.checks import delays, giving_back, surges
from unseat_evictor.checks.workloads import WorkloadChecks
from unseat_evictor.core.delays import Delays
from unseat_evictor.core.gates import Gates
from unseat_evictor.core.journal import Journal
from unseat_evictor.state import admission

_ANSWER = Delays.answer
# To show that the checks can fail.
GUARDS = {
    "ungating": lambda: patch.object(Gates, "reconcile", lambda *_: []),
    "floor": lambda: patch.object(WorkloadChecks, "_min_replicas", lambda *_, **__: None),
    "covering": lambda: patch.object(surges, "is_covered", lambda *_: True),
    "giving-back": lambda: patch.object(giving_back, "_harm_of_deleting", lambda *_: ""),
    "preempting": lambda: patch.object(preemption, "_victim", lambda *_: None),
    "gating-time": lambda: patch.object(admission, "_GATING_SECONDS", math.inf),
    "cooldown": lambda: patch.object(move_cooldown, "cooldown_ends", lambda *_: 0),
    "delay-time": lambda: patch.object(delays, "denied_until", lambda *_: math.inf),
    "at-work": lambda: patch.object(Delays, "answer", lambda self, asked, _: _ANSWER(self, asked, True)),
    "others-cost": lambda: patch.object(Pod, "has_foreign_cost", lambda *_: False),
    "planned": lambda: patch.object(Journal, "covers_all_moves", lambda *_: True),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seeds", type=int, nargs="?", default=1)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--tell", type=int, metavar="SEED")
    parser.add_argument("--without", choices=GUARDS, help="turn a guard off, and stop at the first breach")
    args = parser.parse_args()
    if args.without:
        GUARDS[args.without]().start()
    if args.tell is not None:
        logging.basicConfig(level=logging.INFO, stream=sys.stdout, format="         %(name)s: %(message)s")
        print(*play(args.tell, tell=True).oracle.breaches, sep="\n")
        return
    logging.disable()
    breaches, seen = {}, Counter()
    for seed in range(args.first, args.first + args.seeds):
        story = play(seed)
        seen += story.faults + story.weather.struck + Counter(each.strategy for each in story.oracle.evictions)
        seen.update(
            story.oracle.surges + story.harm.seen + story.world.admission.met,
            seeds=1,
            nominations=len(story.oracle.nominations),
            stuck=len(story.stuck.owners) + story.stuck.among_the_others,
            evictions=len(story.oracle.evictions),
            seconds=round(story.loop.now),
        )
        if story.oracle.breaches:
            breaches[seed] = story.oracle.breaches[0]
            print(f"seed {seed}: {breaches[seed]}", file=sys.stderr)
            if args.without:
                break
    print(json.dumps({"breaches": breaches, "seen": dict(sorted(seen.items()))}))


if os.environ.get("PYTHONHASHSEED") != "0":  # the order of sets is part of a story
    os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONHASHSEED": "0"})
main()
