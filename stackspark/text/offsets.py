"""Trace each character of a cleaned review back to what the user wrote."""

from numpy.typing import NDArray

from stackspark.text.cleaning import Cleaner, Places

__all__ = ["Places", "original_places"]


def original_places(text: str, lowercase: bool, starts: NDArray, ends: NDArray) -> Places:
    return Cleaner(lowercase).original_places(text, starts, ends)
