"""Keeping, beside the results, what it takes to run the job again."""
