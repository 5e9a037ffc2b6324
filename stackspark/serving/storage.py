"""The saved form of a model: numbered generations, each of which is complete once its manifest exists.

A save claims a new generation, writes the manifest last, and only then removes the older generations. So an
interrupted save leaves the old model whole, and of two saves at once the higher generation wins whole. None
of this needs a lock or a rename, which object stores do not have.
"""

import hashlib
import json
import os
import random
import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

import pyarrow as pa

from stackspark.errors import ModelError, OutputError, first_line
from stackspark.serving.folders import Folder
from stackspark.serving.migrations import migrate
from stackspark.stored import UnknownTypeError, UntrustedPickleError, pack, unpack

FORMAT_VERSION = 2
SPARK_METADATA = "metadata"  # where Spark ML looks for the class of a pipeline's stage

# The attachments that a generation may have.
SUMMARY = "training.json"
META_ROWS = "meta.parquet"
FINGERPRINTS = "fingerprints.parquet"
REPORT = "report.html"
STAGES = "stages"

_MANIFEST, _ARRAYS = "manifest.json", "arrays.parquet"
_NAMED_ITEMS = {_MANIFEST, _ARRAYS, SUMMARY, META_ROWS, FINGERPRINTS, REPORT, STAGES}
# Further volumes of arrays, claims, and the empty part that Spark Connect leaves in place of a generation.
_NUMBERED_ITEM = re.compile(r"arrays-\d+\.parquet|claim-[0-9a-f]{32}|part-\d+-.*\.txt")
_GENERATION_ITEM = re.compile(r"generation-(\d+)/([^/]+)")
_CHUNK_BYTES = 8 << 20
_VOLUME_BYTES = 32 << 20  # Spark writes a file in one task, and a message to a task is limited in size

# Text, a table, or a function that writes something to the path that it is given.
type Attachment = str | pa.Table | Callable[[str], None]


@dataclass(frozen=True)
class Saved:
    """The current generation of a folder: its `content`, and the means to read its attachments."""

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
    """Raise OutputError unless a model may be saved in `folder`, and can be."""
    if Path(folder.path).is_file():
        raise OutputError(f"{folder.path} exists and is not a model; choose a new or empty folder")
    try:
        folder.check_writable()
    except OutputError as error:
        raise OutputError(f"{error}; choose another folder for the model") from error
    files = folder.files()
    if _newest_complete(files):
        if not overwrite:
            raise OutputError(f"{folder.path} already holds a model; use --overwrite, or write().overwrite()")
    elif not all(map(_GENERATION_ITEM.match, files)):  # what an interrupted save left is no obstacle
        raise OutputError(f"{folder.path} exists and is not a model; choose a new or empty folder")


def save(folder: Folder, content: object, attachments: Mapping[str, Attachment]) -> str:
    """Write `content`, which must be storable, with `attachments`. Return the new generation's name."""
    number, claim = _claim_generation(folder)
    try:
        _write_generation(folder, _generation(number), content, attachments)
    except Exception:
        _yield_to_newer_save(folder, number, folder.files())  # it may have removed our files as we wrote
        raise
    files = folder.files()
    _yield_to_newer_save(folder, number, files)
    _tidy(folder, claim)
    for older, items in _generations(files).items():
        # A generation in which the user has put files of their own stays. It is never read again.
        is_ours = all(item in _NAMED_ITEMS or _NUMBERED_ITEM.fullmatch(item) for item in items)
        is_emptied = all(item.startswith("part-") for item in items)
        if older < number and is_ours and not is_emptied:
            _tidy(folder, _generation(older))
    return _generation(number)


def read(folder: Folder, trust_pickle: bool = False) -> Saved:
    """Read the newest complete generation.

    Raises ModelError if there is none, if it is damaged or too new, or if it holds a pickle and
    `is_trusted(trust_pickle)` is false.
    """
    files = folder.files()
    if not (number := _newest_complete(files)):
        if any(_ARRAYS in items for items in _generations(files).values()):
            raise ModelError(
                f"the model at {folder.path} is incomplete: it has no {_MANIFEST}; save it again"
            )
        raise ModelError(f"there is no model at {folder.path}; give the folder that `train --model` wrote")
    generation = _generation(number)
    tree, blob = _read_generation(folder, generation)
    with _naming_damage(folder, f"{generation}/{_MANIFEST}"):
        try:
            return Saved(unpack(tree, blob, is_trusted(trust_pickle)), folder, generation)
        except UntrustedPickleError as error:
            raise untrusted(folder, f"a pickled learner ({error})") from None
        except UnknownTypeError as error:  # a Spark ML stage's types are known only once it is imported
            raise ModelError(
                f"the model at {folder.path} holds a {error}; load it with the class that saved it"
            ) from None


def is_trusted(trust_pickle: bool) -> bool:
    """Whether the user allows code in a model, by an argument or by the environment."""
    return trust_pickle or os.environ.get("STACKSPARK_TRUST_PICKLE") == "1"


def untrusted(folder: Folder, code: str) -> ModelError:
    """The error for a model that holds `code` which the user has not allowed."""
    return ModelError(
        f"the model at {folder.path} holds {code}, which can run any code; if you trust it, "
        "use --trust-pickle, trust_pickle=True or STACKSPARK_TRUST_PICKLE=1"
    )


def _claim_generation(folder: Folder) -> tuple[int, str]:
    """Return the number of a generation that no other save will write to, and the item that claims it.

    Each save writes its claim first and looks for others afterwards, so two cannot both miss each other.
    """
    claim, generations = f"claim-{uuid.uuid4().hex}", _generations(folder.files())
    for attempt in count(1):
        # After a collision, a random step parts the rivals.
        number = max(generations, default=0) + random.SystemRandom().randint(1, attempt)
        item = f"{_generation(number)}/{claim}"
        try:
            folder.write_text(item, "A save is writing this generation.")
        except Exception:
            _yield_to_newer_save(folder, number, folder.files())
            raise
        generations = _generations(folder.files())
        if generations.get(number) == {claim}:
            break
        _tidy(folder, item)
    return number, item


def _yield_to_newer_save(folder: Folder, number: int, files: list[str]) -> None:
    if _newest_complete(files) > number:
        _tidy(folder, _generation(number))
        raise OutputError(f"another model was saved in {folder.path} at the same time; choose another folder")


def _tidy(folder: Folder, name: str) -> None:
    """Remove what is no longer needed. Another save may be at it too, and whatever stays is harmless."""
    with suppress(Exception):  # Arrow, Py4J and Spark Connect share no narrower base
        folder.clear(name)


def _write_generation(
    folder: Folder, generation: str, content: object, attachments: Mapping[str, Attachment]
) -> None:
    tree, blob = pack(content)
    volumes = _cut(memoryview(blob), _VOLUME_BYTES)
    for number, volume in enumerate(volumes):
        chunks = pa.array(_cut(volume, _CHUNK_BYTES), pa.binary())
        table = pa.table({"chunk": range(len(chunks)), "bytes": chunks})
        folder.write_table(f"{generation}/{_volume(number)}", table)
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


def _read_generation(folder: Folder, generation: str) -> tuple[Any, bytes]:
    """Return what `pack` gave, checked against its checksums and brought up to the present format."""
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
    return migrate(tree, manifest["format"]), blob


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


def _checksums(tree: Any, blob: bytes | bytearray) -> dict[str, str]:
    parts = {_MANIFEST: json.dumps(tree).encode(), _ARRAYS: blob}
    return {name: hashlib.sha256(data).hexdigest() for name, data in parts.items()}


def _cut(data: memoryview, size: int) -> list[memoryview]:
    return [data[start : start + size] for start in range(0, len(data) or 1, size)]


def _volume(number: int) -> str:
    return f"arrays-{number + 1}.parquet" if number else _ARRAYS


def _generation(number: int) -> str:
    return f"generation-{number}"


def _generations(files: list[str]) -> dict[int, set[str]]:
    """The names of the items in each generation, by its number."""
    items = defaultdict(set)
    for found in filter(None, map(_GENERATION_ITEM.match, files)):
        items[int(found[1])].add(found[2])
    return dict(items)


def _newest_complete(files: list[str]) -> int:
    """The number of the newest generation that has a manifest, or 0."""
    return max((number for number, items in _generations(files).items() if _MANIFEST in items), default=0)
