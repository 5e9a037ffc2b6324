"""spark-submit [Spark's options] jobs/evaluate.py, followed by the arguments of `stackspark evaluate`."""

from stackspark.cli.app import main

if __name__ == "__main__":
    main("evaluate")
