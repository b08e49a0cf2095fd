"""Cells that are copied beside results stay as they were. DuckDB and polars write and read independently."""

import csv
import datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

from rbfjax.cli.output import write_table
from rbfjax.data.table import read_table

RESULTS = pd.DataFrame({"prediction": [0.5, 2.0]})
CELLS = {
    "id": ["1234567890123456789", ""],
    "long": ["123456789012345678901234567890", "1"],
    "gene": ["1E10", "2E5"],
    "phone": ["+41791234567", "+41791234568"],
    "version": ["1.10", "1.1"],
    "code": ["007", "008"],
    "german": ["1.200,5", "2,5"],
    "T": ["1.5", ""],
    "t": [" padded ", "NA"],
}


def copy(source, target):
    write_table(RESULTS, target, beside=read_table(source))
    return target


@pytest.mark.parametrize("name", ["out.csv", "out.tsv", "out.parquet"])
def test_text_is_copied_exactly(tmp_path, name):
    pd.DataFrame(CELLS | {"prediction": ["a", "b"]}).to_csv(tmp_path / "in.csv", sep=";", index=False)
    out = copy(tmp_path / "in.csv", tmp_path / name)
    if name == "out.parquet":
        frame = pl.read_parquet(out)
        assert (frame["id"].dtype, frame["T"].dtype) == (pl.Int64, pl.Float64)
        found = frame.cast(pl.String).fill_null("").to_dict(as_series=False)
    else:
        rows = csv.reader(out.read_text().splitlines(), delimiter="," if name == "out.csv" else "\t")
        found = {column: list(cells) for column, *cells in zip(*rows, strict=True)}
    assert found == CELLS | {"input_prediction": ["a", "b"], "prediction": ["0.5", "2.0"]}


TYPED = """
    SELECT * FROM (VALUES
        (12345678901234567890123456789012345678::DECIMAL(38, 0), 1.10::DECIMAL(9, 2), 1234567890123456789,
         DATE '9999-12-31', true, '007', INTERVAL 36 HOUR, [1, 2], {'a': 1}),
        (NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)
    ) AS t(big, price, id, day, flag, code, span, list, record)
"""


def test_parquet_keeps_its_types_and_digits(tmp_path):
    duckdb.sql(TYPED).write_parquet(str(tmp_path / "in.parquet"))
    back = duckdb.read_parquet(str(copy(tmp_path / "in.parquet", tmp_path / "out.parquet")))
    assert [row[:-1] for row in back.fetchall()] == duckdb.sql(TYPED).fetchall()
    assert back.types[:-1] == duckdb.sql(TYPED).types
    line = copy(tmp_path / "in.parquet", tmp_path / "out.csv").read_text().splitlines()[1]
    assert line.startswith(
        "12345678901234567890123456789012345678,1.10,1234567890123456789,9999-12-31,true,007"
    )
    table = read_table(tmp_path / "in.parquet")
    np.testing.assert_array_equal(table.frame(["price", "span"]), [[1.1, 1.5], [np.nan] * 2])
    assert table.column("day")[0] == np.datetime64("9999-12-31")


def test_parquet_has_the_names_and_the_file_that_were_given(tmp_path):
    half = datetime.timedelta(hours=12)
    pl.DataFrame({"T": [1.0, 2.0], "t": [half, None]}).write_parquet(tmp_path / "data[1].parquet")
    pl.DataFrame({"other": [9]}).write_parquet(tmp_path / "data1.parquet")
    frame = read_table(tmp_path / "data[1].parquet").frame()
    pd.testing.assert_frame_equal(frame, pd.DataFrame({"T": [1.0, 2.0], "t": [0.5, np.nan]}))


def test_results_of_every_type_are_written_to_parquet(tmp_path):
    times = pd.to_datetime(["2024-07-01 00:00", None])
    frame = pd.DataFrame({"naive": times, "local": times.tz_localize("Europe/Berlin"), "gap": [1.5, np.nan]})
    frame = frame.assign(
        flag=[True, False], word=["a", None], count=[1, 2], wait=pd.to_timedelta([1, 2], "h")
    )
    write_table(frame, tmp_path / "out.parquet")
    rows = pl.read_parquet(tmp_path / "out.parquet").rows()
    assert rows == [tuple(frame.iloc[0]), (None, None, None, False, None, 2, datetime.timedelta(hours=2))]
    write_table(frame[:0], tmp_path / "empty.parquet")
    assert read_table(tmp_path / "empty.parquet").names == list(frame)


def test_one_column_never_stands_in_for_two(tmp_path):
    (tmp_path / "in.csv").write_text("t,y\n1,2\n")
    with pytest.raises(ValueError, match='no column "T"'):
        read_table(tmp_path / "in.csv").matrix(["T", "t"])
