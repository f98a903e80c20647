"""Sensors to blocks of samples: wire protocols, drivers and the reference firmware."""
