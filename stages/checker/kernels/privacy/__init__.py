"""Keeping a scan's recorded values out of all that is reported."""
