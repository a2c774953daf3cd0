"""Self-contained pages: no script, and nothing to fetch."""
