"""Any library's data frame or series as one of pandas, which is what the rest of the package reads."""

from typing import Any


def to_pandas(data: Any) -> Any:
    """A frame or a series of polars, Arrow and the like, converted. Anything else passes through.

    Columns go one at a time through NumPy, since those libraries' own conversions need pyarrow.
    """
    if hasattr(data, "iloc") or type(data).__module__.partition(".")[0] in (
        "builtins",
        "numpy",
        "jax",
        "jaxlib",
    ):
        return data
    import narwhals as nw

    wrapped = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        raise TypeError(f"A {type(data).__name__} is a query, not a table. Collect its rows first.")
    if isinstance(wrapped, nw.DataFrame):
        import pandas as pd

        return pd.DataFrame({column.name: _series(column) for column in wrapped.iter_columns()}, copy=False)
    return _series(wrapped) if isinstance(wrapped, nw.Series) else data


def _series(column: Any) -> Any:
    import narwhals as nw
    import pandas as pd

    dtype, name = column.dtype, column.name or None
    if dtype in (nw.Categorical, nw.Enum):
        return pd.Series(column.to_list(), dtype="category", name=name)
    if dtype == nw.Boolean and column.null_count():
        return pd.Series(column.to_list(), dtype="boolean", name=name)
    if dtype.is_integer() and column.null_count():
        return pd.Series(pd.array(column.to_list()), name=name)  # As floats, long codes would be rounded.
    if dtype == nw.Datetime and dtype.time_zone:
        utc = column.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.Series(utc, name=name).dt.tz_localize("UTC").dt.tz_convert(dtype.time_zone)
    return pd.Series(column.to_numpy(), name=name)
