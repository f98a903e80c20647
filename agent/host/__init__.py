"""The computer under the agent: clock, files, memory and systemd."""
