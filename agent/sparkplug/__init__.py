"""Sparkplug B, as a further output."""
