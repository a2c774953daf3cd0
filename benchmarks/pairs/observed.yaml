# What was seen when the checker ran the pairs of pairs.yaml.
#
#   first_try      caught or missed, on the first run of the pair. It is written once and never revised
#   shows_as       a regular expression for the title and needs of the fault that is this bug. A new fault counts
#                  only if it matches, and the expression is written only after reading that fault
#   scan_shows_as  the same, for the faults of `scan`
{}
