"""Text files in folders such as `year=2020/`, whose names are columns."""

import re
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StringType

from stackspark.reviews.expressions import FILE
from stackspark.reviews.scan import Layout, Scan

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@dataclass(frozen=True)
class Partitioned(Layout):
    inner: Layout

    def read(self, scan: Scan) -> DataFrame:
        in_files = self.inner.columns
        frame = self.inner.read(replace(scan, needed=[name for name in scan.needed if name in in_files]))
        return frame.withColumns({key: _value(key) for key in self.columns if key not in in_files})

    def text(self, spark: SparkSession, name: str) -> Column:
        return self.inner.text(spark, name)


def with_partitions(layout: Layout, path_below_input: str) -> Layout:
    taken = {name.lower() for name in layout.columns}
    keys = [key for key in re.findall(r"/(\w+)=[^/]*(?=/)", path_below_input) if key.lower() not in taken]
    if not keys:
        return layout
    columns = {**layout.columns, **dict.fromkeys(keys, StringType())}
    return Partitioned(layout.format, layout.encoding, columns, layout)


def _value(key: str) -> Column:
    value = F.regexp_extract(FILE, f".*/{key}=([^/]*)/", 1)
    for _ in ("as a URI", "as a folder name"):  # it was escaped twice
        bare_percent_escaped = F.regexp_replace(value, r"%(?!\p{XDigit}{2})", "%25")
        value = F.url_decode(F.replace(bare_percent_escaped, F.lit("+"), F.lit("%2B")))
    return F.nullif(value, F.lit(NULL_PARTITION))
