"""List files through Spark, so that every Hadoop URI works, on Spark Connect too."""

from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession


def list_files(spark: SparkSession, pattern: str) -> list[str] | None:
    """Every visible file at or below a Hadoop pattern, or None if nothing is there. It runs no job."""
    try:
        listing = spark.read.format("binaryFile").option("recursiveFileLookup", True).load(pattern)
        return sorted(unquote(uri) for uri in listing.inputFiles())
    except AnalysisException as error:
        if "PATH_NOT_FOUND" in str(error):
            return None
        raise
