"""Dynamic PCA and its control charts."""
