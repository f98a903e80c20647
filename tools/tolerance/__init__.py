"""Gear tolerances to transmission error and the Tonal Risk Index."""
