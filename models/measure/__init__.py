"""From blocks of samples to windows, and from a window to its measurements."""
