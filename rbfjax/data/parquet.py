"""Parquet files, through Arrow's types, so that a column can be copied from one to another unchanged."""

import io
import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import arro3.io
import numpy as np
import pandas as pd
from arro3 import core as arrow
from arro3.core import DataType

from rbfjax.data.cells import TEXT


def read_parquet(path: Path) -> dict[str, Any]:
    """The columns as Arrow arrays."""
    with path.open("rb") as file:
        # The library panics, with a trace, at a file that does not end as Parquet does.
        file.seek(max(path.stat().st_size - 4, 0))
        if file.read() != b"PAR1":
            raise ValueError(f"{path} is not a whole Parquet file.")
    try:
        table = arro3.io.read_parquet(str(path)).read_all()
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # A panic is no Exception.
        raise ValueError(f"{path} is not a whole Parquet file: {str(error).splitlines()[0]}") from None
    return dict(zip(table.column_names, table.columns, strict=True))


def to_numpy(column: Any) -> np.ndarray:
    """Numbers or durations where NumPy holds them exactly, and otherwise text with "" in the gaps."""
    kind = column.type
    if not len(column):
        return np.array([], TEXT)
    if (DataType.is_integer(kind) or DataType.is_floating(kind)) and not column.null_count:
        return column.to_numpy()
    if DataType.is_duration(kind):
        return np.array(column.cast(DataType.int64()).to_pylist(), f"m8[{kind.time_unit}]")
    try:
        values = column.cast(DataType.string()).to_pylist()
    except Exception:  # Arrow has no text for bytes and records.
        values = [uuid.UUID(bytes=v) if type(v) is bytes and len(v) == 16 else v for v in column.to_pylist()]
    if DataType.is_interval(kind):
        return pd.to_timedelta([v and re.sub(r"(min|sec)s", r"\1", v) for v in values]).to_numpy()
    return np.array(["" if value is None else str(value) for value in values], TEXT)


def write_parquet(columns: Sequence[tuple[Any, Any]], path: Path) -> None:
    """Write Arrow arrays as they are, and anything else in the type that holds it exactly."""
    arrays = [c if isinstance(c, arrow.ChunkedArray) else _to_arrow(pd.Series(c)) for _, c in columns]
    table = arrow.Table.from_arrays(arrays, names=[str(name) for name, _ in columns])
    arro3.io.write_parquet(table, buffer := io.BytesIO(), compression="snappy")
    path.write_bytes(buffer.getbuffer())  # So that a full disk is an OSError.


def _to_arrow(column: pd.Series) -> Any:
    if column.dtype.kind in "mM":
        ticks, zone = column.dt.as_unit("us"), getattr(column.dtype, "tz", None)
        counts = ticks.to_numpy(f"{column.dtype.kind}8[us]").view(np.int64).astype(object)
        counts[column.isna().to_numpy()] = None
        name = getattr(zone, "key", "UTC") if zone else None
        kind = DataType.duration("us") if column.dtype.kind == "m" else DataType.timestamp("us", tz=name)
        return arrow.Array(counts.tolist(), DataType.int64()).cast(kind)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "iuf" and not column.hasnans:
        return arrow.Array(np.ascontiguousarray(column))
    values = column.astype(object).where(column.notna(), None).tolist()
    inferred = pd.api.types.infer_dtype(values, skipna=True)
    if inferred == "boolean":
        return arrow.Array(values, DataType.bool())
    texts = [None if value is None else str(value) for value in values]
    # 12 and 1.5 become numbers. 007, 1.10, 1E10 and +41 would not come back as they are, and stay text.
    for convert, kind in ((int, DataType.int64()), (float, DataType.float64())):
        with suppress(ValueError, OverflowError):
            numbers = [convert(text) if text else None for text in texts]
            if any(texts) and all(str(n) == text for n, text in zip(numbers, texts, strict=True) if text):
                return arrow.Array(numbers, kind)
    return arrow.Array(texts, DataType.string())
