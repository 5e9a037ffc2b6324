"""spark-submit [Spark's options] jobs/doctor.py, followed by the arguments of `stackspark doctor`."""

from stackspark.cli.app import main

if __name__ == "__main__":
    main("doctor")
