"""Spark plumbing: running functions in tasks, columns, file systems and checkpoints."""
