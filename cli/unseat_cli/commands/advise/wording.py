"""The words that the screen, the page and the policy's comments have in common."""

from unseat_cli.commands.advise.report import Advice, Blocker, Downtime
from unseat_cli.commands.simulate import money
from unseat_cli.commands.simulate.wording import headline as forecast
from unseat_cli.commands.simulate.wording import listed

_CHANGES = {"lastPod": "lastPod: spare", "evictableNamespaces": "excluded namespaces"}


def headline(advice: Advice) -> str:
    outcome = advice.run.outcome
    if not outcome.nodes:
        return "The cluster has no nodes, so there is nothing to save."
    if advice.policy["unseat"].get("paused"):
        return "The policy has paused: true, so it moves no pod."
    if outcome.evictions or not outcome.at_rest:
        return forecast(advice.run) + " No workload would go down." * (not outcome.outages)
    if dearest(advice):
        return "No node can be emptied today, but lifting a blocker would lower the bill."
    return "No node can be emptied, so the policy would save nothing today."


def policy(advice: Advice) -> str:
    """What the recommended policy is, or how it differs from the given one."""
    changes = [_CHANGES.get(each.key, each.key) for each in advice.choices if each.changed]
    if not advice.based_on:
        return f"{changes[0]} with {listed(changes[1:])}"
    return f"{advice.based_on}, {f'plus {listed(changes)}' if changes else 'as it is'}"


def dearest(advice: Advice) -> list[Blocker]:
    """Those that save something, alone or together. Of those that do so only together, one stands for all."""
    found, named = list[Blocker](), set[str]()
    for each in advice.blockers:
        if each.savings_per_hour or (each.together and each.remedy not in named):
            found.append(each)
            named.update(each.together.others if each.together else ())
    return found


def monthly(advice: Advice, per_hour: float | None) -> str:
    return "not tried" if per_hour is None else money.monthly(advice.run.outcome.cost, per_hour)


def remedy(blocker: Blocker) -> str:
    """For a place beside the blocker's name. One that was never a change to the model is a sentence already."""
    text = blocker.remedy.replace(f"the pods of {blocker.subject}", "its pods")
    return text if text.endswith(".") else f"by {text}"


def together(advice: Advice, blocker: Blocker) -> str:
    """Empty unless it saves more with the others on its nodes."""
    if not (joint := blocker.together) or joint.savings_per_hour <= (blocker.savings_per_hour or 0):
        return ""
    return f"{monthly(advice, joint.savings_per_hour)} together with {', and '.join(joint.others)}"


def why_down(each: Downtime) -> str:
    return f"{'its only ready pod is' if each.pods == 1 else f'all {each.pods} ready pods are'} on {each.node}"


def with_unseat(each: Downtime) -> str:
    return "moves it without a gap" if each.unseat_avoids else "leaves it where it is"


def within(advice: Advice) -> str:
    return f" in {advice.namespace}" if advice.namespace else ""
