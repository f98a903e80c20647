"""What is frozen at training, and the pure pipeline that applies it."""
