"""What the Spark ML stages share: params, scoring, saving, and tokens from other stages."""
