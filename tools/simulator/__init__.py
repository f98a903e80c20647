"""Simulated machines, and playback into a pseudo-terminal."""
