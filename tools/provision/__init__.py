"""Offline install kits and first-boot files for gateways."""
