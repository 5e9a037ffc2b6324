"""The steps of a fit, from the vocabulary to the transformer cascade."""
