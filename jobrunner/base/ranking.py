"""The one order of faults. Standard library only: the checker uses it too."""


def rank(severity: str, reach: str) -> tuple[int, ...]:
    """A sort key, worst first: common wrong results, common crashes, the rare ones of each, then broken contracts."""
    return severity == "contract", reach == "rare", severity == "crash"
