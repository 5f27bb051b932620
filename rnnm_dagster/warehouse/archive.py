"""The statistics' frozen dataclasses and named tuples as ZIP files, without pickle.

A file holds `outline.json`, a `.npy` member for each array and an Arrow file for each frame. ZIP keeps a
CRC-32 of each member, which is checked as it is read.
"""

import importlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd
import pyarrow as pa

_OUTLINE = "outline.json"
# Without threads: most values are small, and the cores are busy matching.
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
# Wide frames go in pieces, so that neither direction needs room for a second copy.
_COLUMNS_PER_PIECE = 16


def dump(value: Any, path: Path) -> None:
    with ZipFile(path, "w") as archive:
        archive.writestr(_OUTLINE, json.dumps(_write(value, archive)))


def load(path: Path) -> Any:
    with ZipFile(path) as archive:
        return _read(json.loads(archive.read(_OUTLINE)), archive)


def is_whole(path: Path) -> bool:
    try:
        with ZipFile(path) as archive:
            return archive.testzip() is None and _OUTLINE in archive.namelist()
    except (BadZipFile, EOFError, ValueError, NotImplementedError, RuntimeError):
        return False


def _write(value: Any, archive: ZipFile) -> Any:
    """Add the value's arrays and frames to the archive, and return its outline."""
    if isinstance(value, np.ndarray):
        with archive.open(name := f"{len(archive.filelist)}.npy", "w", force_zip64=True) as member:
            np.save(member, value, allow_pickle=False)
        return {"array": name}
    if isinstance(value, pd.DataFrame):
        starts = range(0, value.shape[1], _COLUMNS_PER_PIECE)
        pieces = [_write_frame(value.iloc[:, at : at + _COLUMNS_PER_PIECE], archive) for at in starts]
        return {"frame": [len(value), pieces]}
    if is_dataclass(value):
        given = {field.name: _write(getattr(value, field.name), archive) for field in fields(value)}
        return {"dataclass": [type(value).__module__, type(value).__name__, given]}
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        given = {name: _write(item, archive) for name, item in zip(value._fields, value, strict=True)}
        return {"dataclass": [type(value).__module__, type(value).__name__, given]}
    if isinstance(value, dict):
        return {"dict": [[key, _write(item, archive)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        return {"tuple" if isinstance(value, tuple) else "list": [_write(item, archive) for item in value]}
    return value.item() if isinstance(value, np.generic) else value


def _write_frame(frame: pd.DataFrame, archive: ZipFile) -> str:
    table = pa.Table.from_pandas(frame, nthreads=1)
    with (
        archive.open(name := f"{len(archive.filelist)}.arrow", "w", force_zip64=True) as member,
        pa.ipc.new_file(member, table.schema, options=_COMPRESSED) as file,
    ):
        file.write_table(table.combine_chunks())
    return name


def _read(outline: Any, archive: ZipFile) -> Any:
    match outline:
        case {"array": name}:
            with archive.open(name) as member:
                array = np.lib.format.read_array(member)
                member.read()  # The checksum is compared only at the member's end.
            return array
        case {"frame": [rows, names]}:
            pieces = [pa.ipc.open_file(archive.read(name)).read_pandas(use_threads=False) for name in names]
            return pd.concat(pieces, axis=1) if pieces else pd.DataFrame(index=range(rows))
        case {"dataclass": [module, name, given]} if module.startswith("rnnm_dagster."):
            kind = getattr(importlib.import_module(module), name)
            if isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, tuple)):
                return kind(**{key: _read(item, archive) for key, item in given.items()})
        case {"dict": pairs}:
            return {key: _read(item, archive) for key, item in pairs}
        case {"tuple": items}:
            return tuple(_read(item, archive) for item in items)
        case {"list": items}:
            return [_read(item, archive) for item in items]
        case None | bool() | int() | float() | str():
            return outline
    raise ValueError("The file holds a value of an unknown kind.")
