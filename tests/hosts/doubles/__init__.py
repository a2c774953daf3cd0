"""Stand-ins for the hosts' servers. Each really runs the command that it is given."""
