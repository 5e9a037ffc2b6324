"""The Spark ML estimators and models that users call."""
