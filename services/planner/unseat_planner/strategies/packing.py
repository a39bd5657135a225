"""What the solver that empties nodes asks of a strategy: which nodes should go, which stay, and what each is worth."""

from unseat.cluster.node_index import NodeIndex
from unseat.model import Node
from unseat.protocol.reasons import Refusal
from unseat.rules.disruption import removal_refusal
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import A, SolverKind, Strategy, Violation
from unseat_planner.view.view import View


class PackingStrategy(Strategy[A]):
    """A strategy that empties nodes, so that an autoscaler can remove them."""

    solver = SolverKind.PACK
    empties_nodes = True

    def worth(self, view: View, node: Node) -> float:
        """What is gained when the node is removed, in any unit."""
        raise NotImplementedError

    def cost_of_emptying(self, view: View) -> NodeIndex:
        """For each node that should be emptied, its pods for each unit of `worth`. Open moves are left out."""
        raise NotImplementedError

    def staying_nodes(self, view: View) -> NodeIndex:
        """The free room of the nodes that stay in any case. They are filled first."""
        raise NotImplementedError

    def violations_on(self, view: View, layout: Layout, node: str) -> list[Violation]:
        """One for each pod that has yet to leave the node."""
        raise NotImplementedError

    def nodes_to_empty(self, view: View, side_by_side: bool) -> list[str]:
        """The nodes on which to begin, in order. `side_by_side` is that of the landing."""
        return [name for _, name in self.cost_of_emptying(view).ordered()]

    def node_refusal(self, node: Node) -> Refusal | None:
        """Why a node is not emptied, whatever its pods are."""
        return removal_refusal(node)
