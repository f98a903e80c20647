"""Naming the failing part from one stretch of signal."""
