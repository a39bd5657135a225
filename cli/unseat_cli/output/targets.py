"""How a table shows where a replacement goes."""


def target_cell(target: str | None, steered: bool, group: str | None) -> str:
    """A predicted node stands alone. A chosen one is marked, with the node that the move's group clears."""
    if not (target and steered):
        return target or ""
    return f"{target} (steered{f', group {group}' if group else ''})"
