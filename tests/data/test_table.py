import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbfjax.cli.output import write_table
from rbfjax.data.table import read_table

CLEAN = "day,depth,site\n2024-01-31,1.5,Zürich\n2024-02-01,-1200.25,Bern\n2024-02-02,,Bern\n"
EXPECTED = {
    "day": np.array(["2024-01-31", "2024-02-01", "2024-02-02"], "datetime64[D]"),
    "depth": [1.5, -1200.25, np.nan],
    "site": ["Zürich", "Bern", "Bern"],
}
GERMAN = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(text):
        path = tmp_path / "data.csv"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return read_table(path)

    return read


def assert_expected(table):
    assert table.names == list(EXPECTED)
    for name, values in EXPECTED.items():
        np.testing.assert_array_equal(table.column(name), values)


SAME = {
    "clean": CLEAN,
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", " , "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": GERMAN,
    "thousands points": GERMAN.replace("1200", "1.200"),
    "thousands spaces": GERMAN.replace("1200", "1\u202f200"),
    "thousands commas": CLEAN.replace("-1200.25", '"-1,200.25"'),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("-1200.25", '"-1200,25"'),
    "accounting": CLEAN.replace("1.5", "$1.50").replace("-1200.25", '"($1,200.25)"'),
    "typographic minus": CLEAN.replace("-1200", "−1200"),
    "empty rows around": "\n" + CLEAN + "\n,,\n",
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator below the header": CLEAN.replace("h\n", "h,\n").replace("n\n", "n,\n"),
    "separate accents": CLEAN.replace("ü", "u\u0308"),
    "day first": CLEAN.replace("2024-01-31", "31/01/2024")
    .replace("2024-02-01", "1/2/2024")
    .replace("2024-02-02", "2/2/2024"),
    "month first": CLEAN.replace("2024-01-31", "1/31/24")
    .replace("2024-02-01", "2/1/24")
    .replace("2024-02-02", "2/2/24"),
    **{
        f"gap {gap}": CLEAN.replace(",,", f",{gap},")
        for gap in ["NA", "n/a", "NULL", "#N/A", "-", "?", "None", "***", ":", "...", "[x]"]
    },
}
REPORTED = {
    "title": "Soundings, 2024\n\n" + CLEAN,
    "padded title": "Soundings;;\n;;\n" + GERMAN,
    "details": "Exported,2024-03-01\nBy,sensor 4\n\n" + CLEAN,
    "long preamble": "".join(f"# remark {index}\n" for index in range(12)) + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows within": CLEAN.replace("Zürich\n", "Zürich\n\n  \n,,\n"),
    "units": CLEAN.replace("site\n", "site\nyyyy-mm-dd,m,\n"),
    "dashes for units": CLEAN.replace("site\n", "site\n,-,\n"),
    "comments with commas": '# Depths, in m, by day\n# said, "so\n'
    + CLEAN.replace("h\n2", "h\n# a, b, c\n2"),
    "rules": CLEAN.replace("site\n", "site\n-----\n") + "=====\n",
    "markdown": "".join(
        f"| {line.replace(',', ' | ')} |\n" for line in CLEAN.replace("site\n", "site\n---,---,---\n").split()
    ),
    "source": CLEAN + "\nSource: a survey, 2024\n",
    "total": CLEAN + "Total,-1198.75,\n",
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them_read_like_the_clean_one(read, form):
    assert_expected(read(SAME[form]))


@pytest.mark.parametrize("form", REPORTED)
def test_text_around_the_table_is_skipped_and_reported(read, form):
    with pytest.warns(UserWarning, match="skipped"):
        assert_expected(read(REPORTED[form]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2,3\n4,5,6\n", "line 1: the header has 2 names, but line 2 has 3"),
        ("a,b\nx,2,3\ny,5,6\n", "line 1: the header has 2 names, but line 2 has 3"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 fields, but the header has 2"),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", "line 4: 2 fields, but the header has 3"),
        ("a,b,a\n1,2,3\n", 'line 1: columns 1 and 3 are both called "a"'),
        (
            'a,b\n1,"x\ny"\n2,z\n3O,w\n4,v\n',
            'line 5: column "a" holds "3O", but 3 of its other values are numbers',
        ),
        ("a,b\n1.5,1\n1_5,2\n2.5,3\n", 'line 3: column "a" holds "1_5"'),
        ('a,b\n1.5,1\n"2,5",2\n3.5,3\n', 'line 3: column "a" holds "2,5"'),
        ("a,b\n1,1\n2%,2\n3,3\n", 'line 3: column "a" holds "2%"'),
        ("a,b\n1,1\n-inf,2\n", 'line 3: column "a" holds "-inf", which is infinite'),
        ("a,b\n1 kg,1\n2 lb,2\n", "line 2.*unit in the header"),
        ("a,b\nm,2\n1,2\n3,4\n", 'line 2: column "a" holds "m"'),
        ("n;y\n950;1\n1.020;2\n1.150;3\n", "line 3.*decimals or thousands.*--decimal"),
        ("n\ty\n950\t1\n1.020\t2\n", "line 3.*decimals or thousands.*--decimal"),
        ("n;y\n950;1\n1,020;2\n", "line 3.*decimals or thousands.*--decimal"),
        ("a,b,c\n1,x,u\n2,y,v\n\na,c,b\n3,u,x\n", "line 5: the header comes again"),
        ("a,b\n" + "1,2\n" * 9 + "\na,c\n3,4\n", 'line 12: column "a" holds "a"'),
        ("a,b\n" + "1,2\n" * 9 + "\na,b,c\n3,4,5\n", "3 fields, but the header has 2"),
        ("a,b,c\n1,2\n3,4,5\n6,7,8\n", "line 2: 2 fields, but the header has 3"),
        (
            "a,b\n" + "1,2\n" * 4 + "\nu,v,w\n" + "3,4,5\n" * 9,
            "one with other columns above.*--header-line 7",
        ),
        ("a,b\n" + "x,2\n" * 9 + "\na,b,c,d,e\n" + "u,v,w,x,5\n" * 3, "line 12: 5 fields"),
        ("site,y\nBern,n.d.\nRome,2\nOslo,3\n", 'line 2: column "y" holds "n.d."'),
        ("0,1\n1,5\n2,3\n", "line 1.*--header or --no-header"),
        ("age,10,20,30\nx,5,40,2\ny,30,2,44\n", "line 1.*--header or --no-header"),
        ("5,1,abc,7\n1,2,3,4\n5,6,7,8\n", "line 1.*--header or --no-header"),
        ('a,b\n"1,234",1\n"2,500",2\n', "line 2.*decimals or thousands"),
        ("y\n1,200\n980\n", "line 2.*decimals or thousands"),
        ("a,b\n01/02/2024,1\n03/02/2024,2\n", "line 2.*day or the month first"),
        ("a,b\n2024-02-28,1\n2024-02-30,2\n2024-03-01,3\n", 'line 3: column "a" holds "2024-02-30"'),
        ('a,b\n1,"x\n2,y\n', "line 2: a quotation mark"),
        (bytes(100), "is not text"),
        ("\n \n", "is empty"),
    ],
)
def test_faults_are_named_with_their_place(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text).frame()


def test_a_typo_far_down_a_long_column_is_found(read):
    rows = [f"{index},{index % 3}" for index in range(9000)]
    rows[8765] = "8765,l"
    with pytest.raises(ValueError, match='line 8767: column "b" holds "l"'):
        read("a,b\n" + "\n".join(rows)).frame()


def test_a_fault_in_an_unused_column_does_no_harm(read):
    assert read("a,b\n1,1\n2,x\n3,3\n").numbers("A").tolist() == [1, 2, 3]


@pytest.mark.parametrize("text", ["y\n1.5\n\n3\n\n\n", "y\n1,5\n\n3\n", 'y\n1.5\n""\n3\n'])
def test_a_blank_line_in_one_column_is_a_gap(read, text):
    np.testing.assert_array_equal(read(text).numbers("y"), [1.5, np.nan, 3])


@pytest.mark.parametrize("text", ["Monthly sales\n\ny\n1\n2\n", "Source,ABC\nUnit,kg\n\nx,y\n5,1\n6,2\n"])
def test_notes_as_wide_as_the_table_are_skipped(read, text):
    with pytest.warns(UserWarning, match="skipped"):
        assert read(text).numbers("y").tolist() == [1, 2]


def test_a_file_without_a_header_loses_no_row(read):
    with pytest.warns(UserWarning, match="no header"):
        assert read("5,1.5\n6,2.5\n").matrix(["column_1", "column_2"]).tolist() == [[5, 1.5], [6, 2.5]]


def test_names_may_be_numbers_or_missing(read):
    assert read(",400,402,y\n0,0.1,0.2,7\n").names == ["column_1", "400", "402", "y"]


def test_separators_inside_cells_do_not_mislead(read):
    assert read("a,tags\n1,x;y\n2,z;w\n3,u;v\n").names == ["a", "tags"]


def test_codes_with_a_recurring_word_are_categories_and_reported(read):
    table = read("rooms,y\n" + "1,0\n2,0\n3+,0\n" * 4)
    with pytest.warns(UserWarning, match='"3\\+" among its numbers'):
        assert table.kind("rooms") == "text"


def test_bands_are_not_negative_numbers(read):
    table = read("age,balance\n50-,50-\n55-,12\n")
    assert table.frame().to_numpy().tolist() == [["50-", -50], ["55-", 12]]


def test_categories_may_look_like_quantities(read):
    assert read("drive,y\n" + "2WD,0\n4WD,0\n" * 3 + "6WD,0\n").kind("drive") == "text"


def test_a_word_that_outnumbers_the_measurements_makes_no_category(read):
    table = read("a,y\n" + "".join(f"{index / 7},0\nunknown,0\nunknown,0\n" for index in range(30)))
    with pytest.raises(ValueError, match='line 3: column "a" holds "unknown"'):
        table.frame()


def test_numbers_may_be_set_in_columns_by_spaces(read):
    assert read("x    y\n1.5  2\n 10  -3 \n").matrix("xy").tolist() == [[1.5, 2], [10, -3]]


def test_none_is_a_category_among_words(read):
    assert read("a,b\nNone,1\nsome,2\nNA,3\n").text("a").tolist() == ["None", "some", None]


@pytest.mark.parametrize(
    "written",
    ["2024-04", "04/2024", "2024Q2", "Apr 2024", "1 April 2024", "01.04.2024", "2024-04-01T02:00+02:00"],
)
def test_forms_of_dates(read, written):
    assert read(f"day,y\n{written},1\n").column("day")[0] == np.datetime64("2024-04-01")


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%m/%d/%Y"])
def test_first_days_of_months_are_read_as_months(read, form):
    months = pd.date_range("2020-01-01", periods=24, freq="MS")
    np.testing.assert_array_equal(read("day\n" + "\n".join(months.strftime(form))).dates("day"), months)


@pytest.mark.parametrize("name", ["out.csv", "out.TSV", "out [1].parquet"])
def test_written_tables_read_back(tmp_path, read, name):
    write_table(read(CLEAN).frame(), tmp_path / name)
    assert_expected(read_table(tmp_path / name))


def test_a_broken_parquet_file_is_refused(tmp_path):
    (tmp_path / "data.parquet").write_text(CLEAN)
    with pytest.raises(ValueError, match="not a whole Parquet file"):
        read_table(tmp_path / "data.parquet")


def test_formulas_are_written_as_text_and_read_back(tmp_path):
    write_table(pd.DataFrame({"=a": ["=1+1", "-x"], "b": [-1.0, 2.0]}), tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == "'=a,b\n'=1+1,-1.0\n'-x,2.0\n"
    assert read_table(tmp_path / "out.csv").text("=a").tolist() == ["=1+1", "-x"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    rows=st.lists(st.tuples(st.floats(allow_infinity=False), st.text('ab,;\t"\n|', max_size=5)), min_size=1),
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ".")]),
)
def test_what_pandas_writes_is_read_exactly(tmp_path_factory, rows, dialect):
    frame = pd.DataFrame([(x, f"<{word}>") for x, word in [(0.5, ""), *rows]], columns=["x", "word"])
    path = tmp_path_factory.getbasetemp() / "frame.csv"
    frame.to_csv(path, sep=dialect[0], decimal=dialect[1], index=False)
    table = read_table(path)
    np.testing.assert_array_equal(table.numbers("x"), frame["x"])
    assert table.text("word").tolist() == frame["word"].tolist()
