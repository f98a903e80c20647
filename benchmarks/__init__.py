"""Measurements of speed and memory. They run from the source folder, and are not installed."""
