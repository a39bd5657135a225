"""A topology spread constraint as the scheduler counts it: which pods, over which domains."""

from functools import lru_cache

from unseat.base.selectors import EVERYTHING, Selector, Value
from unseat.model import Node, NodeRules, Pod, Spread, Template


class Domains(Value, frozen=True):
    """Which domain a node belongs to, if it is eligible at all."""

    key: str
    required_keys: tuple[str, ...]
    rules: NodeRules
    honor_taints: bool

    def value(self, node: Node) -> str | None:
        eligible = all(key in node.labels for key in self.required_keys) and self.rules.selects(node)
        return None if not eligible or (self.honor_taints and self.rules.barred_by(node)) else node.labels.get(self.key)


class SpreadRule(Value, frozen=True):
    namespace: str
    selector: Selector | None  # None counts no pod
    domains: Domains
    max_skew: int
    min_domains: int
    hard: bool

    def counts(self, pod: Pod) -> bool:
        return pod.namespace == self.namespace and self.selector is not None and self.selector.matches(pod.labels)


@lru_cache(maxsize=16384)
def spread_rules(namespace: str, template: Template) -> tuple[SpreadRule, ...]:
    def rule(spread: Spread) -> SpreadRule:
        # What is not honoured is left out, so that workloads which differ only in that share a rule.
        rules = NodeRules(
            template.rules.selector if spread.honor_affinity else EVERYTHING,
            template.rules.terms if spread.honor_affinity else None,
            template.rules.tolerations if spread.honor_taints else (),
        )
        keys = tuple(sorted(other.key for other in template.spread if other.hard == spread.hard))
        domains = Domains(spread.key, keys, rules, spread.honor_taints)
        return SpreadRule(namespace, spread.selector, domains, spread.max_skew, spread.min_domains, spread.hard)

    return tuple(map(rule, template.spread))
