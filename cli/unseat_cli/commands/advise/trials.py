"""Tries a remedy: on a small cluster by a whole simulation, and on a larger one by plans alone."""

from collections.abc import Callable

from unseat.rules.cordons import occupies_node
from unseat_cli.commands.advise.packing import copy_of, pack, without_delays, work_per_move
from unseat_cli.commands.explain.model import Model
from unseat_cli.commands.simulate.wording import Run
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.run.run import Simulation
from unseat_sim.run.what_if import WhatIf

_FEW_PODS = 300  # a simulation then takes about a second, and one node more or less is a large share of a saving
# Work is counted in planned moves, of about a millisecond each, so that no result depends on a clock.
_WORK, _WORK_PER_SIMULATED_MOVE = 18_000, 10
_FEWEST_TRIALS, _MOST_TRIALS = 3, 100


class Trials:
    def __init__(self, start: Model, forecast: Run, most: int | None) -> None:
        """`forecast` is the simulation of `start`. Without `most`, the trials end once they have done enough work."""
        self._start, self._forecast, self._most, self._count = start, forecast, most, 0
        self.simulates = sum(map(occupies_node, start.cluster.pods.values())) <= _FEW_PODS
        self.model = without_delays(start)
        self.packed = pack(copy_of(self.model))
        self._work = self._work_of_simulation(forecast.outcome.evictions) + self.packed.work
        simulated = frozenset(start.cluster.nodes.keys() - forecast.outcome.cost.removed_nodes)
        self.nodes = simulated if self.simulates else self.packed.nodes  # those that stay if nothing is changed

    @property
    def are_used_up(self) -> bool:
        if self._most is not None:
            return self._count >= self._most
        return self._count >= (_FEWEST_TRIALS if self._work >= _WORK else _MOST_TRIALS)

    def nodes_after(self, change: Callable[[Model], None]) -> frozenset[str]:
        """Those that stay if the change is made first."""
        model = copy_of(self._start if self.simulates else self.model)
        change(model)
        self._count += 1
        self._work += self._simulate(model) if self.simulates else pack(model).work
        return frozenset(model.cluster.nodes)

    def _simulate(self, model: Model) -> int:
        """Returns the work."""
        config = EvictorConfig(model.policy, model.interval)
        outcome = Simulation(model.cluster, model.now, config, self._forecast.assumptions, WhatIf()).run()
        return self._work_of_simulation(outcome.evictions + len(outcome.nodes))

    def _work_of_simulation(self, moves: int) -> int:
        return moves * _WORK_PER_SIMULATED_MOVE * work_per_move(self.model.policy)
