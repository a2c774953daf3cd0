"""results.json: its model, and reading and writing it."""
