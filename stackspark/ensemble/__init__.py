"""The stack: base learners, meta features, model selection and the decision. No Spark."""
