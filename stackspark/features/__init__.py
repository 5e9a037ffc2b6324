"""From a view's term counts to what a learner reads. No Spark."""
