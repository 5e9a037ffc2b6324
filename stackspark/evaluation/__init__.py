"""Measuring a model: test figures, the report, and the paper's experiment."""
