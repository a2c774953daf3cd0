"""Bounds on what a job file or a stage can make the runner hold. docs/faults.md lists them."""

JOB_FILE_BYTES = 1 << 20
JOB_NESTING = 40
JOB_EXPANDED_BYTES = 8 << 20
STAGES = 2_000
METRICS = 10_000
CHECKS = 100_000  # a scan reports about 60 for each function
FAULTS = 200
TESTS = 500_000
REPORT_LINE_BYTES = 1 << 20
REPORTED_BYTES = 64 << 20
STDERR_BYTES = 16 << 10
LISTED_TEST_FAILURES = 200
LISTED_FAULT_CHECKS = 1_000
ARCHIVE_BYTES = 4 << 30
ARCHIVE_MEMBERS = 200_000
