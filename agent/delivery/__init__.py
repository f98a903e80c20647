"""From an event to the broker's acknowledgement, by way of the disk."""
