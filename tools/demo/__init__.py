"""A simulated plant, watched by the real agent and console."""
