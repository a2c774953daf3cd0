"""Finding the revision that brought a regression."""
