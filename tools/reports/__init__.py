"""Results as text and as self-contained pages."""
