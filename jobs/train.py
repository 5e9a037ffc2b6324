"""spark-submit [Spark's options] jobs/train.py, followed by the arguments of `stackspark train`."""

from stackspark.cli.app import main

if __name__ == "__main__":
    main("train")
