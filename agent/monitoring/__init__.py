"""One machine's threads: reading its sources, scoring, and keeping what was seen."""
