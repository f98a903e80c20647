"""What `gearwarden bench` runs: the real agent on simulated sensors."""
