"""What a subject's arguments are: from a description, an example function or one call."""
