"""The files that a stage ran or read: observing them, and telling later whether they have changed."""
