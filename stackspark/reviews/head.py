"""The start of a file, which is all that the driver ever sees of it."""

import codecs
import re
from dataclasses import dataclass
from functools import cached_property

import chardet
from pyspark.sql import SparkSession

from stackspark.errors import InputError
from stackspark.reviews.failures import shown
from stackspark.reviews.files import suffix
from stackspark.spark.runtime.columns import literal

HEAD_LINES = 1000
LONGEST_LINE = 64_000  # in bytes; of a longer line, the two ends are taken
ENCODINGS = ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252", "cp1251", "gb18030", "cp932", "cp949")

PARQUET_MAGIC = b"PAR1"
UNREADABLE = {
    rb"PK\x03\x04": "a zip archive or an Excel workbook. Unpack it, or save the sheet as CSV",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    rb"\x1f\x8b": "compressed with gzip. Spark needs its name to end in .gz",
    rb"BZh\d1AY": "compressed with bzip2. Spark needs its name to end in .bz2",
    rb"\xfd7zXZ|7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|(?s:.{257})ustar[\0 ]": "an archive. Unpack it first",
    rb"SQLite format 3|Obj\x01|ARROW1|%PDF-": "in a format that is not supported. Export it as CSV",
    rb"(?i:\s*<(!doctype|html|\?xml))": "a web page or XML. Check the download, or export it as CSV",
    rb"version https://git-lfs": "a Git LFS pointer. Fetch the data with `git lfs pull`",
}


@dataclass(frozen=True)
class Head:
    path: str
    data: bytes
    size: int  # of the whole file, as stored
    complete: bool  # whether `data` is all of it
    given_encoding: str | None

    @cached_property
    def encoding(self) -> str:
        """A Python codec name. UTF-16 has its byte order, since most lines come without the mark."""
        name = codecs.lookup(self.given_encoding or _encoding_of(self.data)).name
        if name.startswith("utf-32"):
            raise InputError(f"{shown(self.path)} is UTF-32, which is not supported. Save it as UTF-8.")
        if name == "utf-16":
            return "utf-16-be" if self.data.startswith(codecs.BOM_UTF16_BE) else "utf-16-le"
        return name.removesuffix("-sig")

    @cached_property
    def text(self) -> str:
        # An incremental decoder holds back a last character that was cut in two.
        decoder = codecs.getincrementaldecoder(self.encoding)(errors="replace")
        return decoder.decode(self.data).removeprefix("\ufeff")

    @cached_property
    def lines(self) -> list[str]:
        """The whole lines that are not blank. U+0085 and U+2028 end no line, here or in Spark."""
        lines = self.text.replace("\r", "\n").split("\n")
        return [line for line in (lines if self.complete else lines[:-1] or lines) if line.strip()]


def read_head(spark: SparkSession, path: str, encoding: str | None) -> Head:
    # A JSON document may be one line of any length, so that is taken an object at a time.
    separator = "{" if suffix(path) == "json" else "\n"
    line = "cast(value as binary)"
    pieces = (
        spark.read.text(literal(path), lineSep=separator)
        .selectExpr(
            f"substr({line}, 1, {LONGEST_LINE})",
            f"if(octet_length(value) > {LONGEST_LINE}, substr({line}, -{LONGEST_LINE // 2}), null)",
            "_metadata.file_size",
        )
        .take(HEAD_LINES)
    )
    data = separator.encode().join(_shortened(start, end) if end else start for start, end, _ in pieces)
    for magic, meaning in UNREADABLE.items():
        if re.match(magic, data):
            raise InputError(f"{shown(path)} is {meaning}.")
    complete = len(pieces) < HEAD_LINES and not any(end for _, end, _ in pieces)
    return Head(path, data, pieces[0][2] if pieces else 0, complete, encoding)


def _shortened(start: bytes, end: bytes) -> bytes:
    """A very long line without its middle. Cutting at spaces leaves escapes and doubled quotes whole."""
    if b"\r" in start:  # many lines, with old Mac line ends
        return start
    start = start[: LONGEST_LINE // 2]
    return (start.rpartition(b" ")[0] or start) + end[max(end.find(b" "), 0) :]


def _encoding_of(data: bytes) -> str:
    # To chardet one stray byte rules UTF-8 out, which would garble every accent in the file.
    text = data.decode("utf-8", errors="ignore")
    stray_bytes = len(data) - len(text.encode())
    wide_characters = len(text) - len(text.encode("ascii", errors="ignore"))
    if stray_bytes <= wide_characters and data.count(0) * 10 <= len(data):
        return "utf-8"
    return chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data))["encoding"] or "utf-8"
