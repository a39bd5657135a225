"""How a table shows where a replacement goes."""


def target_cell(target: str | None, steered: bool, group: str | None, surged: bool = False) -> str:
    """A predicted node stands alone. A chosen one is marked, with the node that its group clears, and so is a surge."""
    marks = ["steered", *([f"group {group}"] if group else [])] if target and steered else []
    marks += ["surged"] if surged else []
    return f"{target or '-'} ({', '.join(marks)})" if marks else target or ""
