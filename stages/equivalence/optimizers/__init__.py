"""An optimizer against the textbook one, and against a simulator of its method."""
