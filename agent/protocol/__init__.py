"""What gateways and workstations say to each other, and how it is signed."""
