"""The order of faults."""


def rank(severity: str, reach: str) -> tuple[int, ...]:
    return severity == "contract", reach == "rare", severity == "crash"
