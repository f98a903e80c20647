"""Fitting a model to healthy recordings."""
