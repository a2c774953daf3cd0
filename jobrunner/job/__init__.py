"""From a job file and the command line's overrides to a validated audit."""
