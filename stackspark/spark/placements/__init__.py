"""Where the base learners are fitted: inside single tasks, or across the cluster."""
