"""Evidence from waveforms: the baseline, and how far the machine has left it."""
