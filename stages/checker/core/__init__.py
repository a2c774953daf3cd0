"""What every kind of subject shares: cases, tasks, results and their names."""
