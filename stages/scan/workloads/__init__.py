"""Running what makes the calls, within a time limit: a user's command, or a sample of a test suite."""
