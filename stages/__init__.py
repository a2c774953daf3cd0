"""The built-in stages. None of them names an upstream."""
