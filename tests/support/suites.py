"""Reading what the pytest stage recorded."""

from jobrunner.records.results import Record


def outcomes(ws, stage="pytest"):
    """By each test's own name, or by its path for a file that could not be collected."""
    found = Record(**ws.record(stage)).tests.outcomes()
    return {name.partition("::")[2] or name: outcome for name, outcome in found.items()}
