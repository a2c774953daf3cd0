"""What runs inside a workload's processes, to record their calls. Importing it imports no torch."""
