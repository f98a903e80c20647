"""The first day at a machine: starter files, checks and recording."""
