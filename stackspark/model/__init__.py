"""The fitted stack, how it is put together, its files, and the predictor. No Spark."""
