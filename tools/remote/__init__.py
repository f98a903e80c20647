"""The workstation's side of remote commands and transfers."""
