"""Whether the machine stands or runs, at which operating point, and whether it can be seen."""
