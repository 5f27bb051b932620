"""Write the statistics' frozen dataclasses to a file and read them back, without pickle.

A file is a JSON outline of the value, followed by its arrays and frames as compressed Arrow streams.
"""

import importlib
import json
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

# Without threads: most values are small, and the cores are busy matching.
_COMPRESSED = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
_READING = pa.ipc.IpcReadOptions(use_threads=False)
# Large values go in pieces, so that neither direction needs room for a second copy.
_BYTES_PER_PIECE = 1 << 23
_COLUMNS_PER_PIECE = 16
_BYTES = pa.schema([("bytes", pa.uint8())])

Part: TypeAlias = np.ndarray | pd.DataFrame


def dump(value: Any, path: Path) -> int:
    """Write `value`, and return how many bytes its arrays and frames take in memory."""
    parts: list[Part] = []
    outline = json.dumps(_outline(value, parts)).encode()
    with pa.OSFile(str(path), "wb") as file:
        file.write(len(outline).to_bytes(8, "little") + outline)
        return sum(
            _write_frame(p, file) if isinstance(p, pd.DataFrame) else _write_array(p, file) for p in parts
        )


def load(path: Path) -> tuple[Any, int]:
    """The value, and how many bytes its arrays and frames take in memory."""
    with pa.OSFile(str(path), "rb") as file:
        reader = _Reader(file)
        value = reader.build(json.loads(file.read(int.from_bytes(file.read(8), "little"))))
        return value, reader.size


def _outline(value: Any, parts: list[Part]) -> Any:
    if isinstance(value, np.ndarray):
        by_column = value.flags.f_contiguous and not value.flags.c_contiguous
        parts.append(value.T if by_column else value)
        return {"array": [value.dtype.str, value.shape, "F" if by_column else "C"]}
    if isinstance(value, pd.DataFrame):
        parts.append(value)
        return {"frame": value.shape}
    if is_dataclass(value):
        given = {
            field.name: _outline(getattr(value, field.name), parts) for field in fields(value) if field.init
        }
        return {"dataclass": [type(value).__module__, type(value).__name__, given]}
    if isinstance(value, dict):
        return {"dict": [[_outline(key, parts), _outline(item, parts)] for key, item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": [_outline(item, parts) for item in value]}
    if isinstance(value, list):
        return {"list": [_outline(item, parts) for item in value]}
    return value.item() if isinstance(value, np.generic) else value


def _write_array(array: np.ndarray, file: pa.NativeFile) -> int:
    flat = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    with pa.ipc.new_stream(file, _BYTES, options=_COMPRESSED) as stream:
        stream.write_table(pa.table([flat], schema=_BYTES), max_chunksize=_BYTES_PER_PIECE)
    return array.nbytes


def _write_frame(frame: pd.DataFrame, file: pa.NativeFile) -> int:
    for start in range(0, frame.shape[1], _COLUMNS_PER_PIECE):
        piece = pa.Table.from_pandas(frame.iloc[:, start : start + _COLUMNS_PER_PIECE], nthreads=1)
        with pa.ipc.new_stream(file, piece.schema, options=_COMPRESSED) as stream:
            stream.write_table(piece)
    return _frame_size(frame)


def _frame_size(frame: pd.DataFrame) -> int:
    return len(frame) * sum(getattr(dtype, "itemsize", 16) for dtype in frame.dtypes)


class _Reader:
    """Rebuilds an outline, taking arrays and frames from the file in the order in which they were written."""

    def __init__(self, file: pa.NativeFile) -> None:
        self.file = file
        self.size = 0

    def build(self, outline: Any) -> Any:
        match outline:
            case {"array": [dtype, shape, order]}:
                return self._array(np.empty(shape, dtype, order))
            case {"frame": [rows, columns]}:
                return self._frame(rows, columns)
            case {"dataclass": [module, name, given]} if module.startswith("rnnm_dagster."):
                kind = getattr(importlib.import_module(module), name)
                if is_dataclass(kind) and isinstance(kind, type):
                    return kind(**{key: self.build(item) for key, item in given.items()})
            case {"dict": pairs}:
                return {self.build(key): self.build(item) for key, item in pairs}
            case {"tuple": items}:
                return tuple(self.build(item) for item in items)
            case {"list": items}:
                return [self.build(item) for item in items]
            case None | bool() | int() | float() | str():
                return outline
        raise ValueError("The file holds a value of an unknown kind.")

    def _stream(self) -> pa.RecordBatchReader:
        return pa.ipc.open_stream(self.file, options=_READING)

    def _array(self, array: np.ndarray) -> np.ndarray:
        flat, filled = array.ravel("K").view(np.uint8), 0
        for piece in self._stream():
            flat[filled : filled + len(piece)] = piece.column(0).to_numpy()
            filled += len(piece)
        if filled != array.nbytes:
            raise ValueError("The file ends early.")
        self.size += array.nbytes
        return array

    def _frame(self, rows: int, columns: int) -> pd.DataFrame:
        pieces = [
            self._stream().read_pandas(use_threads=False) for _ in range(0, columns, _COLUMNS_PER_PIECE)
        ]
        frame = pd.concat(pieces, axis=1) if pieces else pd.DataFrame(index=range(rows))
        if len(frame) != rows:
            raise ValueError("The file ends early.")
        self.size += _frame_size(frame)
        return frame
