"""A trained model at work: predictions, explanations, its saved form and MLflow's wrapper. No Spark."""
