"""Naming, downloading and caching what comes from outside: upstreams, releases and hub files."""
