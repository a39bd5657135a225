"""The cheapest set of vertices that touches every edge of a graph."""

from collections.abc import Iterator, Mapping

Graph = dict[str, set[str]]
_SEARCH_STEPS = 20_000


def components(graph: Graph) -> Iterator[Graph]:
    """The graph's connected components."""
    seen: set[str] = set()
    for start in sorted(graph):
        if start not in seen:
            part, frontier = {start}, [start]
            while frontier:
                fresh = graph[frontier.pop()] - part
                part |= fresh
                frontier += fresh
            seen |= part
            yield {vertex: graph[vertex] for vertex in part}


def cheapest_cover(graph: Graph, cost: Mapping[str, int]) -> set[str]:
    """The vertex cover of least total cost. If the search runs out of steps, a cover without a needless vertex."""
    # What stays is a set with no edge inside, so search for the dearest such set, the most promising vertex first.
    order = sorted(graph, key=lambda vertex: (-cost[vertex] // (len(graph[vertex]) + 1), vertex))
    best: tuple[str, ...] = ()
    best_worth = -1
    stack: list[tuple[tuple[str, ...], int, list[str]]] = [((), 0, order)]
    steps = 0
    while stack and (steps < _SEARCH_STEPS or best_worth < 0):
        staying, worth, undecided = stack.pop()
        steps += 1 + len(undecided) // 16
        if not undecided and worth > best_worth:
            best, best_worth = staying, worth
        elif undecided and worth + sum(cost[vertex] for vertex in undecided) > best_worth:
            vertex, *rest = undecided
            compatible = [other for other in rest if other not in graph[vertex]]
            if len(compatible) < len(rest):
                stack.append((staying, worth, rest))
            stack.append(((*staying, vertex), worth + cost[vertex], compatible))
    stay = set(best)
    for vertex in order:
        if graph[vertex].isdisjoint(stay):
            stay.add(vertex)
    return set(graph) - stay
