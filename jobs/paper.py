"""spark-submit [Spark's options] jobs/paper.py, followed by the arguments of `stackspark paper`."""

from stackspark.cli.app import main

if __name__ == "__main__":
    main("paper")
