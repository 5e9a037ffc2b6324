"""Review dumps in, scores out: formats, columns, labels, and an account of every record."""
