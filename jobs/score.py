"""spark-submit [Spark's options] jobs/score.py, followed by the arguments of `stackspark score`."""

from stackspark.cli.app import main

if __name__ == "__main__":
    main("score")
