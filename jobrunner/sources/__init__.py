"""Naming and downloading what comes from outside: upstreams, package indexes and hub files."""
