"""Checking an optimizer against the textbook one, against a simulator of its method, and against itself."""
