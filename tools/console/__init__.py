"""The fleet's web console."""
