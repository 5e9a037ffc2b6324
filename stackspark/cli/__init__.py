"""The `stackspark` command. The jobs for spark-submit run this same code."""
