"""Typed, checked settings, and the presets that fill them in."""

from stackspark.settings.loading import load_settings
from stackspark.settings.schema import Settings

__all__ = ["Settings", "load_settings"]
