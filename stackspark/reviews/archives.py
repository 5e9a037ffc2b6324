"""Archives and Excel workbooks, unpacked by the driver into files that Spark can read."""

import csv
import lzma
import os
import re
import shutil
import tarfile
import zipfile
import zlib
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

from pyspark.sql import SparkSession

from stackspark.errors import InputError, first_line
from stackspark.reviews.failures import UNPACKED, shown
from stackspark.reviews.files import local_path

PACKED = re.compile(r"(?i)\.(zip|tar|tgz|tbz2|tar\.(gz|bz2|xz)|xz|xlsx|xlsm)$")
SHARED_FOLDER = "STACKSPARK_UNPACK_DIR"
MOST_LEVELS, MOST_FILES = 3, 500_000
MOST_GROWTH, BYTES_ALWAYS_ALLOWED = 100, 256 << 20
DAMAGED = (zipfile.BadZipFile, tarfile.TarError, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)


def unpack(spark: SparkSession, file: str) -> str:
    """The URI of a folder with the archive's files. It is deleted when this process ends."""
    local, shared = local_path(spark, file), os.environ.get(SHARED_FOLDER)
    if not local or not (shared or re.fullmatch(r"local(\[.*)?", spark.conf.get("spark.master", "") or "")):
        raise InputError(
            f"{shown(file)} must be unpacked where every executor can read it. Unpack it yourself or, "
            f"for a file on the driver's disk, set {SHARED_FOLDER} to a folder that all machines share."
        )
    return f"file://{_unpacked(local, local.stat().st_mtime_ns, shared).name}"


@cache
def _unpacked(archive: Path, _modified: int, parent: str | None) -> TemporaryDirectory[str]:
    folder = TemporaryDirectory(prefix=UNPACKED, dir=parent)
    allowed = max(MOST_GROWTH * archive.stat().st_size, BYTES_ALWAYS_ALLOWED)
    unpacker = _Unpacker(archive, min(allowed, shutil.disk_usage(folder.name).free * 9 // 10))
    try:
        with archive.open("rb") as stream:
            unpacker.write(stream, Path(folder.name, archive.name), level=0)
    except (*DAMAGED, KeyError, SyntaxError) as error:  # The last two come from a damaged workbook.
        raise InputError(f"{archive} cannot be unpacked: {first_line(error)}. Get it again.") from error
    return folder


class _Unpacker:
    def __init__(self, archive: Path, most_bytes: int) -> None:
        self._archive, self._most_bytes, self._bytes, self._files = archive, most_bytes, 0, 0

    def write(self, stream: IO[bytes], target: Path, level: int) -> None:
        """Write a file to `target`, or the files of an archive into a folder of that name."""
        packed = PACKED.search(target.name)
        kind, self._files = packed[1].lower() if packed else None, self._files + 1
        if level > MOST_LEVELS or self._files > MOST_FILES:
            raise self._refusal(f"{MOST_FILES:,} files, or {MOST_LEVELS} levels of archives")
        target.parent.mkdir(parents=True, exist_ok=True)
        if kind is None:
            with target.open("wb") as file:
                while chunk := stream.read(1 << 20):
                    self._count(file.write(chunk))
        elif kind == "xz":
            with lzma.open(stream) as plain:
                self.write(plain, target.with_suffix(""), level + 1)
        elif kind == "zip":
            with zipfile.ZipFile(stream) as zipped:
                for entry in (entry for entry in zipped.infolist() if not entry.is_dir()):
                    self.write(zipped.open(entry), _inside(target, entry.filename), level + 1)
        elif kind.startswith("xls"):
            self._write_sheets(stream, target)
        else:
            with tarfile.open(fileobj=stream) as tar:
                for member in tar:
                    if member.isfile() and (content := tar.extractfile(member)):  # Links are not followed.
                        self.write(content, _inside(target, member.name), level + 1)

    def _write_sheets(self, stream: IO[bytes], target: Path) -> None:
        import openpyxl  # Importing it takes a noticeable time.

        self._count(sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist()))
        target.mkdir()
        for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
            sheet.reset_dimensions()  # A wrong stated size would hide rows.
            with _inside(target, f"{sheet.title}.csv").open("w", encoding="utf-8-sig", newline="") as file:
                writer, width = csv.writer(file), 0
                for row in sheet.iter_rows(values_only=True):
                    width = max(width, len(row))
                    self._count(writer.writerow([*row, *[None] * (width - len(row))]))

    def _count(self, written: int) -> None:
        self._bytes += written
        if self._bytes > self._most_bytes:
            raise self._refusal(f"{self._most_bytes >> 20:,} MiB")

    def _refusal(self, limit: str) -> InputError:
        return InputError(f"{self._archive} holds more than {limit}. Unpack it yourself, if you trust it.")


def _inside(folder: Path, name: str) -> Path:
    """A member's path, which cannot leave the folder. Hadoop cannot read a name with a colon."""
    steps = re.split(r"[/\\]", name.replace(":", "-"))
    return folder.joinpath(*(step for step in steps if step != ".."))
