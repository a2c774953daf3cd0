"""Running a job again from its results folder alone."""
