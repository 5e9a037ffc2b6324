"""Moved to tokens.py."""

from stackspark.text.tokens import spell as spell
