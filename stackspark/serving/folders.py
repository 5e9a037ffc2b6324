"""Paths and URIs, and the folders that they name. A file that is written appears whole or not at all."""

import os
import posixpath
import re
import tempfile
import uuid
from collections.abc import Callable
from functools import partial
from pathlib import Path, PurePosixPath
from typing import NamedTuple, Protocol, Self
from urllib.parse import quote, unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from stackspark.errors import InputError, OutputError, first_line

# A scheme has two letters or more, so that a Windows drive is not one.
_URI = re.compile(r"(?P<scheme>[A-Za-z][A-Za-z0-9+.-]+):(?://(?P<host>[^/]*)|(?=/))(?P<path>.*)", re.DOTALL)


class Location(NamedTuple):
    """A path or URI that a user gave. `str(location)` is the form that Spark takes.

    Attributes
    ----------
    scheme : str
        Such as "hdfs", in lower case. It is empty for a plain path.
    host : str
        The host or bucket. It is empty for `hdfs:/x`, which is on the default host.
    path : str
        The rest, with no slash at its end.
    """

    scheme: str
    host: str
    path: str

    @classmethod
    def parse(cls, text: str | os.PathLike[str]) -> Self:
        """Split `text` as Hadoop does: `dbfs:/x` is a URI, and a space needs no escape.

        Only in a `file:` URI are escapes such as %20 decoded, because `Path.as_uri` writes them.
        """
        text = os.fspath(text)
        if not (uri := _URI.fullmatch(text)):
            return cls("", "", text.rstrip("/") or text)
        scheme, host, path = uri["scheme"].lower(), uri["host"] or "", uri["path"].rstrip("/") or "/"
        if scheme == "file":
            return cls(scheme, host.removeprefix("localhost"), unquote(path))
        return cls(scheme, host, path)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.host}{self.path}" if self.scheme else self.path

    @property
    def is_local(self) -> bool:
        """Whether it is a plain path or a `file:` URI. On a cluster, Spark may take a plain path for HDFS."""
        return self.scheme in ("", "file") and not self.host

    def resolved(self) -> str:
        """One spelling for each place: a local path becomes absolute, and its links are followed."""
        if self.is_local:
            return Path(self.path).resolve().as_posix()
        return str(self._replace(path=posixpath.normpath(self.path)))

    def is_within(self, folder: Self) -> bool:
        """Whether this is `folder`, or lies inside it."""
        return f"{self.resolved()}/".startswith(f"{folder.resolved().rstrip('/')}/")

    def beside(self, suffix: str) -> str:
        """The path next to this one, whose name ends in `suffix`."""
        has_no_name = posixpath.basename(self.path) in (".", "..")
        return (self.resolved() if has_no_name else str(self)) + suffix


class Folder(Protocol):
    """A folder of named items. An item is a file, or a folder of part files where Spark wrote it."""

    path: str

    def files(self) -> list[str]:
        """Every visible file at any depth, relative to the folder. It is empty if there is no folder."""

    def check_writable(self) -> None:
        """Try a write, and raise OutputError if it fails."""

    def read_text(self, name: str) -> str: ...
    def read_table(self, name: str) -> pa.Table: ...
    def write_text(self, name: str, text: str) -> None: ...
    def write_table(self, name: str, table: pa.Table) -> None: ...
    def clear(self, name: str) -> None:
        """Delete an item or a subfolder. Spark Connect can only empty it."""


class ArrowFolder:
    """A `Folder` at a local path, or at any URI that Arrow can open. It needs no Spark."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        location = Location.parse(path)
        self.path = str(location)
        self._system, root = _open_file_system(location)
        self._root = PurePosixPath(root)

    def files(self) -> list[str]:
        return [PurePosixPath(path).relative_to(self._root).as_posix() for path in self._files_of("")]

    def check_writable(self) -> None:
        if not isinstance(self._system, fs.LocalFileSystem):
            return  # only Spark writes to other file systems
        root = Path(self._root)
        nearest = next(folder for folder in [root, *root.parents] if os.path.lexists(folder))
        try:
            tempfile.TemporaryFile(dir=nearest, prefix=".").close()
        except OSError:
            raise OutputError(f"{self.path} cannot be written: {nearest} is not a writable folder") from None

    def read_text(self, name: str) -> str:
        return b"".join(self._system.open_input_file(part).read() for part in self._parts(name)).decode()

    def read_table(self, name: str) -> pa.Table:
        parts = self._parts(name)
        return pa.concat_tables(pq.ParquetFile(part, filesystem=self._system).read() for part in parts)

    def write_text(self, name: str, text: str) -> None:
        self._write(name, lambda stream: stream.write(text.encode()))

    def write_table(self, name: str, table: pa.Table) -> None:
        self._write(name, partial(pq.write_table, table, use_dictionary=False, write_statistics=False))

    def clear(self, name: str) -> None:
        target = str(self._root / name)
        if self._system.get_file_info(target).is_file:
            self._system.delete_file(target)
        else:
            self._system.delete_dir(target)

    def _write(self, name: str, write: Callable[[pa.NativeFile], object]) -> None:
        target = self._root / name
        draft = str(target.with_name(f".{uuid.uuid4().hex}.tmp"))
        self._system.create_dir(str(target.parent))
        with self._system.open_output_stream(draft) as stream:
            write(stream)
        if self._system.get_file_info(str(target)).type == fs.FileType.Directory:
            self.clear(name)
        self._system.move(draft, str(target))

    def _parts(self, name: str) -> list[str]:
        if parts := self._files_of(name):
            return parts
        raise FileNotFoundError(f"{name} is missing")

    def _files_of(self, name: str) -> list[str]:
        top = self._root / name
        if self._system.get_file_info(str(top)).is_file:
            return [str(top)]
        everything = fs.FileSelector(str(top), allow_not_found=True, recursive=True)
        try:
            found = self._system.get_file_info(everything)
        except FileNotFoundError:  # another save made a folder just as Arrow had found it missing
            found = self._system.get_file_info(everything)
        files = (PurePosixPath(info.path) for info in found if info.is_file)
        return sorted(str(file) for file in files if not any(map(is_hidden, file.relative_to(top).parts)))


def is_hidden(name: str) -> bool:
    """As in Hadoop, a name that starts with _ or . is a marker or a write in progress, and is not data."""
    return name.startswith(("_", "."))


def _open_file_system(location: Location) -> tuple[fs.FileSystem, str]:
    if location.is_local:
        return fs.LocalFileSystem(), Path(location.path).expanduser().absolute().as_posix()
    scheme = "s3" if location.scheme == "s3a" else location.scheme
    path, mark, options = location.path.partition("?")  # Arrow takes options such as ?region=...
    try:
        return fs.FileSystem.from_uri(f"{scheme}://{location.host}{quote(path)}{mark}{options}")
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{location} cannot be opened without Spark ({first_line(error)}); copy it to a local folder"
        ) from None
