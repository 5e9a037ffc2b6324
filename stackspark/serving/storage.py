"""The saved form of a model: numbered generations, each complete once its manifest exists.

Saving writes a new generation, the manifest last, and only then clears the old ones. So an interrupted
save leaves the old model whole, even on an object store, which cannot rename.
"""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

from stackspark.errors import ModelError, OutputError, first_line
from stackspark.serving.folders import Folder
from stackspark.serving.migrations import migrate
from stackspark.stored import pack, unpack

FORMAT_VERSION = 2
SPARK_METADATA = "metadata"  # where Spark ML looks for the class of a pipeline's stage

_MANIFEST, _ARRAYS = "manifest.json", "arrays.parquet"
_GENERATION = re.compile(r"generation-(\d+)/([^/]+)")
_CHUNK_BYTES = 8 << 20
_VOLUME_BYTES = 32 << 20  # Spark writes a file in one task, and a message to a task is limited in size

Attachment: TypeAlias = (
    str | pa.Table | Callable[[str], None]
)  # text, a table, or what writes itself to a path


@dataclass(frozen=True)
class Saved:
    """The current generation of a folder."""

    content: Any
    folder: Folder
    generation: str

    def read_json(self, name: str) -> Any:
        with _naming_damage(self.folder, f"{self.generation}/{name}") as item:
            return json.loads(self.folder.read_text(item))

    def read_table(self, name: str) -> pa.Table:
        with _naming_damage(self.folder, f"{self.generation}/{name}") as item:
            return self.folder.read_table(item)


def check_destination(folder: Folder, overwrite: bool) -> None:
    files = folder.files()
    if _complete_generations(files):
        if not overwrite:
            raise OutputError(f"{folder.path} already holds a model; use --overwrite, or write().overwrite()")
    elif not all(_GENERATION.match(name) for name in files):  # what an interrupted save left may go
        raise OutputError(f"{folder.path} exists and is not a model; choose a new or empty folder")
    folder.check_writable()


def save(folder: Folder, content: object, attachments: Mapping[str, Attachment]) -> str:
    """Write `content`, which is storable, with `attachments` beside it. Returns the new generation's name."""
    old = {int(found[1]) for name in folder.files() if (found := _GENERATION.match(name))}
    generation = _generation(max(old, default=0) + 1)
    tree, blob = pack(content)
    volumes = _cut(memoryview(blob), _VOLUME_BYTES)
    for number, volume in enumerate(volumes):
        chunks = pa.array(_cut(volume, _CHUNK_BYTES), pa.binary())
        folder.write_table(
            f"{generation}/{_volume(number)}", pa.table({"chunk": range(len(chunks)), "bytes": chunks})
        )
    for name, item in attachments.items():
        if isinstance(item, str):
            folder.write_text(f"{generation}/{name}", item)
        elif isinstance(item, pa.Table):
            folder.write_table(f"{generation}/{name}", item)
        else:
            item(f"{folder.path}/{generation}/{name}")
    manifest = {
        "format": FORMAT_VERSION,
        "sha256": _checksums(tree, blob),
        "volumes": len(volumes),
        "content": tree,
    }
    folder.write_text(f"{generation}/{_MANIFEST}", json.dumps(manifest))
    for number in _with_content(folder.files()) & old:
        folder.clear(_generation(number))
    return generation


def read(folder: Folder) -> Saved:
    files = folder.files()
    if not _complete_generations(files):
        if _with_content(files):
            raise ModelError(
                f"the model at {folder.path} is incomplete: it has no {_MANIFEST}; save it again"
            )
        raise ModelError(f"there is no model at {folder.path}; give the folder that `train --model` wrote")
    generation = _generation(max(_complete_generations(files)))
    with _naming_damage(folder, f"{generation}/{_MANIFEST}") as item:
        manifest = json.loads(folder.read_text(item))
        if manifest["format"] > FORMAT_VERSION:
            raise ModelError(
                f"the model at {folder.path} has format {manifest['format']}, and this stackspark reads "
                f"up to {FORMAT_VERSION}; upgrade stackspark"
            )
        tree, expected, volumes = manifest["content"], dict(manifest["sha256"]), range(manifest["volumes"])
    chunks = []
    for number in volumes:
        with _naming_damage(folder, f"{generation}/{_volume(number)}") as item:
            chunks += folder.read_table(item).sort_by("chunk")["bytes"].to_pylist()
    blob = b"".join(chunks)
    for name, checksum in _checksums(tree, blob).items():
        with _naming_damage(folder, f"{generation}/{name}"):
            if checksum != expected.get(name):
                raise ValueError("its checksum does not match")
    try:
        return Saved(unpack(migrate(tree, manifest["format"]), blob), folder, generation)
    except LookupError as error:  # the types of the Spark ML stages are known only once those are imported
        raise ModelError(
            f"the model at {folder.path} holds a {error}; load it with the class that saved it"
        ) from None


@contextmanager
def _naming_damage(folder: Folder, item: str) -> Iterator[str]:
    try:
        yield item
    except ModelError:
        raise
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise ModelError(
            f"the model at {folder.path} is damaged at {item} ({first_line(error)}); restore or retrain it"
        ) from None


def _checksums(tree: Any, blob: bytes) -> dict[str, str]:
    parts = {_MANIFEST: json.dumps(tree).encode(), _ARRAYS: blob}
    return {name: hashlib.sha256(data).hexdigest() for name, data in parts.items()}


def _cut(data: memoryview, size: int) -> list[memoryview]:
    return [data[start : start + size] for start in range(0, len(data) or 1, size)]


def _volume(number: int) -> str:
    return f"arrays-{number + 1}.parquet" if number else _ARRAYS


def _generation(number: int) -> str:
    return f"generation-{number}"


def _holding(files: list[str], *items: str) -> set[int]:
    return {int(found[1]) for name in files if (found := _GENERATION.match(name)) and found[2] in items}


def _complete_generations(files: list[str]) -> set[int]:
    return _holding(files, _MANIFEST)


def _with_content(files: list[str]) -> set[int]:
    """Spark cannot delete a folder, so one that it cleared still holds an empty part file."""
    return _holding(files, _MANIFEST, _ARRAYS)
