"""Where a model's files live. Each write appears whole or not at all."""

import os
import uuid
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Protocol

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs

from stackspark.errors import OutputError


class Folder(Protocol):
    """An item is a file, or a folder of part files where Spark wrote it."""

    path: str

    def files(self) -> list[str]:
        """Every file at any depth, relative to the folder; none if it does not exist."""

    def check_writable(self) -> None:
        """Raise OutputError if it is plain, without writing, that writing would fail."""

    def read_text(self, name: str) -> str: ...
    def read_table(self, name: str) -> pa.Table: ...
    def write_text(self, name: str, text: str) -> None: ...
    def write_table(self, name: str, table: pa.Table) -> None: ...
    def clear(self, name: str) -> None:
        """Remove what the subfolder `name` holds."""


class ArrowFolder:
    """A local path, or any URI that Arrow can open."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = os.fspath(path)
        if "://" in self.path or self.path.startswith("file:"):
            self._system, root = fs.FileSystem.from_uri(self.path.replace("s3a://", "s3://", 1))
        else:
            self._system, root = fs.LocalFileSystem(), Path(self.path).expanduser().absolute().as_posix()
        self._root = PurePosixPath(root)

    def files(self) -> list[str]:
        return [PurePosixPath(path).relative_to(self._root).as_posix() for path in self._files_of("")]

    def check_writable(self) -> None:
        if isinstance(self._system, fs.LocalFileSystem):
            nearest = next(it for it in [Path(self._root), *Path(self._root).parents] if it.exists())
            if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
                raise OutputError(f"{self.path} cannot be written: {nearest} is not a writable folder")

    def read_text(self, name: str) -> str:
        return b"".join(self._system.open_input_file(part).read() for part in self._parts(name)).decode()

    def read_table(self, name: str) -> pa.Table:
        parts = self._parts(name)
        return pa.concat_tables(pq.ParquetFile(part, filesystem=self._system).read() for part in parts)

    def write_text(self, name: str, text: str) -> None:
        self._write(name, lambda stream: stream.write(text.encode()))

    def write_table(self, name: str, table: pa.Table) -> None:
        self._write(name, lambda stream: pq.write_table(table, stream, write_statistics=False))

    def clear(self, name: str) -> None:
        self._system.delete_dir(str(self._root / name))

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
        found = self._system.get_file_info(fs.FileSelector(str(top), allow_not_found=True, recursive=True))
        # As in Hadoop, a name that starts with _ or . is a marker or a write in progress.
        return sorted(
            info.path
            for info in found
            if info.is_file
            and not any(it[0] in "_." for it in PurePosixPath(info.path).relative_to(top).parts)
        )
