"""Fitting the learned scorers and their limits."""
