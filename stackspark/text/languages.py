"""Moved to words.py."""

from stackspark.text.words import choose_stop_words as choose_stop_words
