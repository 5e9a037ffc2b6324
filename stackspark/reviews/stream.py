"""A folder that keeps receiving files, as a stream."""

from pyspark.sql import Column, DataFrame, SparkSession

from stackspark.errors import InputError
from stackspark.reviews.expressions import FILE, MALFORMED
from stackspark.reviews.files import find_files
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.parts import find_parts
from stackspark.reviews.scan import Purpose, Scan


def open_stream(spark: SparkSession, folder: str, options: ReadOptions) -> tuple[DataFrame, Column]:
    """The records, and the review in each. The files that are there already show the layout.

    A stream has no end at which to count, so a malformed record keeps a row, in `malformed_record`.
    """
    pattern, files = find_files(spark, folder)
    if not files:
        raise InputError(f"{folder} has no file yet. Put one there first, to show the format and columns.")
    part, *others = find_parts(spark, [folder], options, labelled=False)
    layout = part.layout
    for other in others:
        combined = layout.combined(other.layout)
        if combined is None or other.text_column != part.text_column:
            raise InputError(f"The files in {folder} differ in format or columns. Stream each kind apart.")
        layout = combined
    frame = layout.read(Scan(spark, [pattern], 0, Purpose.STREAM, [part.text_column])).drop(FILE)
    (name,) = unused_names(["malformed_record"], taken=frame.columns)
    return frame.withColumnRenamed(MALFORMED, name), part.text(spark)
