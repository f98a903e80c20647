"""The workstation: command line, recordings, training, simulator, reports and console."""
