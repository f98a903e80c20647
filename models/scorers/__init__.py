"""The one-class SVM and tree ensembles, as plain arrays."""
