"""Small tools that every layer may use, and that know nothing of jobs or results."""
