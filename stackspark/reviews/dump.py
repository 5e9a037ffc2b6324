"""A dump of reviews: its records, the rows fit to train on, and the account of the difference."""

import logging
import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from pyspark.sql import Column, DataFrame, Observation, SparkSession
from pyspark.sql import functions as F

from stackspark.reviews import labels
from stackspark.reviews.accounting import Accounting, account, check_parsing, check_usable
from stackspark.reviews.counts import observe, observed_counts, tally
from stackspark.reviews.expressions import (
    FILE,
    HAS_TEXT,
    LABEL,
    LENGTH,
    MALFORMED,
    RATING,
    TEXT,
    UNDECODABLE,
    has_text,
    no_string,
)
from stackspark.reviews.failures import explained
from stackspark.reviews.formats.json_lines import JsonLines
from stackspark.reviews.names import unused_names
from stackspark.reviews.options import ReadOptions
from stackspark.reviews.output import check_side_output, write_malformed
from stackspark.reviews.parts import Part, find_parts, no_records
from stackspark.reviews.ratings import Scale, with_rating
from stackspark.reviews.scan import Purpose, Scan
from stackspark.reviews.texts import describe_texts
from stackspark.reviews.union import union_by_name
from stackspark.spark.dataset.copies import FINGERPRINT, fingerprint_column
from stackspark.spark.runtime.columns import column, quoted, text_bytes

log = logging.getLogger(__name__)
INTERNAL = (TEXT, LABEL, RATING, MALFORMED, FILE, HAS_TEXT, UNDECODABLE, LENGTH, FINGERPRINT)


class Dump:
    """Made by `open_dump`. The records are counted once, when something first needs the counts."""

    def __init__(
        self, spark: SparkSession, inputs: Sequence[str], parts: list[Part], options: ReadOptions, cache: bool
    ) -> None:
        self._cache = cache
        self._observation: Observation | None = None
        self._spark, self._inputs, self.parts, self._options = spark, inputs, parts, options
        self._labelled = parts[0].label_column is not None
        self._frames: dict[Purpose, DataFrame] = {}
        self._staged: list[DataFrame] = []

    @property
    def records(self) -> DataFrame:
        """Every row and column of the input. Malformed records are not rows; `accounting` counts them."""
        return self._frame(Purpose.SCORE).where(F.col(MALFORMED).isNull()).drop(*INTERNAL)

    def counted_records(self) -> DataFrame:
        """Like `records`, but counted by the first job that runs on them, which must read them all.

        After that job, `accounting` makes its checks without reading the input again.
        """
        self._observation = Observation()
        observed = observe(self._frame(Purpose.SCORE), self._observation)
        return observed.where(f"{MALFORMED} is null").drop(*INTERNAL)

    @property
    def size(self) -> int:
        """The bytes of the input's text files, as stored. Parquet files and tables add nothing."""
        return sum(part.size for part in self.parts)

    @property
    def text(self) -> Column:
        """The review in each row of `records`."""
        by_column = {part.text_column.lower(): part for part in self.parts}
        return F.coalesce(*(part.text(self._spark) for part in by_column.values()))

    def reviews(self) -> DataFrame:
        """The rows fit to train on: `text`, `label`, and the other columns of the input."""
        kept = self._kept()
        label_columns = {part.label_column or "" for part in self.parts}
        hidden = {*INTERNAL, *(name for name in label_columns if name.lower() == "label")}
        others = [name for name in self._training_records.columns if name not in hidden]
        others += [FINGERPRINT] * self._cache
        reviews = kept.select(TEXT, LABEL, *map(quoted, others))
        return reviews.toDF("text", "label", *unused_names(others, taken=("text", "label")))

    def accounting(self, detailed: bool = False) -> Accounting:
        """Raises InputError if the dump is damaged or has nothing to use. `detailed` takes a second pass."""
        accounting = self._checked[0]
        return replace(accounting, **self._details) if detailed and self._labelled else accounting

    def close(self) -> None:
        """Free what was staged. DataFrames from this dump still work, by reading the files again."""
        while self._staged:
            self._staged.pop().unpersist()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _training_records(self) -> DataFrame:
        """Every record with its text once, and beside it the small columns that all counts come from."""
        records = self._frame(Purpose.TRAIN).drop(
            *{part.text_column for part in self.parts} - {part.label_column for part in self.parts}
        )
        records = records.withColumns(
            {
                FINGERPRINT: fingerprint_column(text_bytes(F.col(TEXT))),
                LENGTH: F.expr(f"length(trim({TEXT}))"),
            }
        )
        if not self._cache:
            return records
        # Spark would try to compress a cached string column, which is slow and gains nothing for reviews.
        self._staged.append(records.withColumn(TEXT, F.col(TEXT).cast("binary")).persist())
        return self._staged[-1].withColumn(TEXT, F.col(TEXT).cast("string"))

    @cached_property
    def _checked(self) -> tuple[Accounting, labels.Labelling | None]:
        frame = self._training_records if self._labelled else self._frame(Purpose.SCORE)
        with explained(", ".join(self._inputs)):
            counts = (
                observed_counts(self._observation)
                if self._observation
                else tally(frame, Scale.of(self._options))
            )
        if not counts:
            raise no_records(self._inputs)
        side_output = self._options.malformed_output if any(count.malformed for count in counts) else None
        if side_output:
            check_side_output(self._spark, side_output, self._inputs)
            write_malformed(frame, side_output)
        check_parsing(counts, self._options)
        labelling = labels.choose_labelling(self.parts, counts, self._options) if self._labelled else None
        accounting = account(self.parts, counts, labelling)
        check_usable(accounting)
        return replace(accounting, malformed_output=side_output), labelling

    @cached_property
    def _details(self) -> dict[str, Any]:
        return describe_texts(self._kept().select(FINGERPRINT, LENGTH, F.col(LABEL).alias("label")))

    def _frame(self, purpose: Purpose) -> DataFrame:
        if purpose not in self._frames:
            with explained(", ".join(self._inputs)):
                frame = union_by_name([self._read(part, purpose) for part in self.parts])
            self._frames[purpose] = frame.withColumns(
                {
                    HAS_TEXT: F.expr(f"{MALFORMED} is null") & has_text(TEXT),
                    UNDECODABLE: F.expr(f"contains({TEXT}, '\ufffd')"),
                }
            )
        return self._frames[purpose]

    def _read(self, part: Part, purpose: Purpose) -> DataFrame:
        needed = [name for name in (part.text_column, part.label_column) if name]
        frame = part.layout.read(Scan(self._spark, part.patterns, part.size, purpose, needed, self._staged))
        label = column(part.label_column).cast("string") if part.label_column else no_string()
        frame = frame.withColumns({TEXT: part.text(self._spark), LABEL: label})
        if part.label_column and purpose is Purpose.TRAIN and isinstance(part.layout, JsonLines):
            kind = part.layout.columns[part.label_column].simpleString()  # it was read as text, for LABEL
            return frame.withColumn(part.label_column, F.expr(f"try_cast({LABEL} as {kind})"))
        return frame

    def _kept(self) -> DataFrame:
        labelling = self._checked[1]
        if labelling is None:
            raise ValueError("This dump was opened with labelled=False, so it has no rows to train on.")
        labelled = with_rating(self._training_records).withColumn(LABEL, labelling.column())
        return labelled.where(f"{HAS_TEXT} and {LABEL} is not null")


def open_dump(
    spark: SparkSession,
    inputs: Sequence[str],
    options: ReadOptions,
    *,
    labelled: bool = True,
    cache: bool = False,
) -> Dump:
    """Find the files, their formats and their columns. Only the start of each file is read."""
    parts = find_parts(spark, inputs, options, labelled)
    return Dump(spark, inputs, parts, options, cache)


def read_reviews(
    spark: SparkSession, inputs: str | os.PathLike[str] | Iterable[str | os.PathLike[str]], **options: Any
) -> DataFrame:
    """The reviews fit to train on, with columns `text` and `label`. The options are those of ReadOptions."""
    paths = [os.fspath(path) for path in ([inputs] if isinstance(inputs, str | os.PathLike) else inputs)]
    settings = ReadOptions(**options)
    dump = open_dump(spark, paths, settings)
    accounting = dump.accounting()
    level = logging.WARNING if accounting.left_out["malformed"] else logging.INFO
    log.log(
        level, "Kept %d of %d records. Left out: %s", accounting.kept, accounting.read, accounting.left_out
    )
    return dump.reviews()
