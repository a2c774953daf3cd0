"""What runs on the host, around the audit itself."""
