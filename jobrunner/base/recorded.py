"""The mark of a reproducer that runs on a workload's own values. The checker writes it, and reports look for it."""

MARK = "# The .pt file beside this script holds real values that were recorded from the workload. They may be private."
