"""The shipped audits, one folder each."""
