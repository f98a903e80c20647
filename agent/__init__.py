"""The service: acquire, evaluate, store, publish, take commands."""
