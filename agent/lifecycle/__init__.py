"""A model's life on a gateway: learned or pushed, tried, used and rolled back."""
