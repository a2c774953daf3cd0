"""From a case to its tensors and keywords."""
