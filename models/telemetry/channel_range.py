"""Kept apart from the ranges themselves, so that reading a message loads no kernels."""

from msgspec import Struct


class ChannelRange(Struct, frozen=True):
    """A slow channel's range while running in training, and the levels past which it warns."""

    trained_low: float
    trained_high: float
    warning_low: float | None
    warning_high: float | None
