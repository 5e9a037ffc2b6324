"""From review text to sparse rows. No Spark."""
