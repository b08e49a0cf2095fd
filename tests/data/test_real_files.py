"""Files in the layouts that archives, agencies and spreadsheets write. The numbers in them are made up."""

import bz2
import datetime
import gzip
import lzma
import warnings
import zipfile
from contextvars import copy_context

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rbfjax.data import hints, sources
from rbfjax.data.table import read_table

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **said):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        for hint, value in said.items():
            getattr(hints, hint.upper()).set(value)
        return read_table(tmp_path / name).frame()

    return lambda *arguments, **said: copy_context().run(read, *arguments, **said)


def assert_column(frame, name, values):
    pd.testing.assert_series_equal(frame[name], pd.Series(values, name=name), check_dtype=False)


WITHOUT_HEADER = {
    "iris": "5.2,3.1,1.6,0.3,Iris-setosa\n4.8,3.2,1.4,0.2,Iris-setosa\n6.6,3.0,4.7,1.5,Iris-versicolor\n",
    "abalone": "M,0.45,0.36,15\nF,0.35,0.26,7\nM,0.53,0.42,9\nI,0.33,0.25,7\n",
    "german": "A11 6 A34 1169 1 \nA12 48 A32 5951 2 \nA14 12 A34 2096 1 \n",
    "a gap": "3,?,88.6,gas\n3,120,94.5,gas\n1,164,99.8,diesel\n",
    "adult": "39, State-gov, 77516, <=50K\n50, ?, 83311, <=50K\n38, Private, 215646, >50K\n" * 3,
    "zoo": "aardvark,1,0,4\nbass,0,1,0\nbear,1,0,4\n",
    "mushroom": "p,x,s,n\ne,x,s,y\ne,b,s,w\np,x,y,w\n",
    "sorted words": "a,b,c,d\n" * 5 + "e,f,g,h\n",
    "votes": "republican,n,y,?\ndemocrat,?,y,y\ndemocrat,n,y,n\nrepublican,n,n,y\n",
    "car": "".join(
        f"{a},{b},{c},acc\n" for a in ("high", "low") for b in ("5more", 2, 3) for c in ("more", 2, 4)
    ),
    "ecoli": "AAT_ECOLI   0.49  0.29  cp\nACEA_ECOLI  0.07  0.40  cp\nFTSN_ECOLI  0.00  0.51  im\n",
    "mpg": '18.0   8   307.0   1\t"a, b"\n15.0   8   ?       1\t"buick 320"\n26.0   4   97.0  2\t"vw"\n',
    "seeds": "15.26\t14.84\t1\n14.11\t14.1\t\t1\n14.29\t14.09\t2\n",
    "an outlier first": "China,1400,9600\nPeru,34,1285\nChad,18,1284\nFiji,1,18\n",
    "decimal commas": "1,5 2,5\n3,5 4,25\n",
    "one column": "NA\n1.5\n2.5\n",
}


@pytest.mark.parametrize("name", WITHOUT_HEADER)
def test_a_file_without_a_header_keeps_every_row(read, name):
    with pytest.warns(UserWarning, match="no header.*--header"):
        frame = read(WITHOUT_HEADER[name])
    assert len(frame) == WITHOUT_HEADER[name].count("\n")
    assert frame.shape[1] == {"iris": 5, "german": 5, "mpg": 5, "seeds": 3, "an outlier first": 3}.get(
        name, {"decimal commas": 2, "one column": 1}.get(name, 4)
    )


LAYOUTS = {
    "NOAA's comments": (
        '# Terms of use: free, with credit\n#\n# See "notes, below\n' * 150
        + "year,mean,unc\n1959,315.9,0.1\n",
        "mean",
        [315.9],
    ),
    "NOAA's header in a comment": (
        "# CO2 as a mole fraction, in ppm\n#\n# year  mean  unc\n  1959  315.98  0.12\n  1960  316.91  0.1\n",
        "mean",
        [315.98, 316.91],
    ),
    "NOAA's buoys": ("#YY  MM DD WSPD\n#yr  mo dy m/s\n2023 01 01 5.1\n2023 01 02 6.0\n", "WSPD", [5.1, 6]),
    "NOAA's declared gap": (
        "Land, January-December\nUnits: Degrees\nMissing: -999\nYear,Anomaly\n1850,-0.2\n1851,-999\n",
        "Anomaly",
        [-0.2, NAN],
    ),
    "ERDDAP's units": ("time,temp\nUTC,degree_C\n2024-01-01,4.5\n2024-01-02,5\n", "temp", [4.5, 5]),
    "NumPy": ("# x y\n1.0e+00 2.0e+00\n3.0e+00 4.0e+00\n", "y", [2, 4]),
    "GISS's CSV": (
        "Land-Ocean: Global Means\nYear,Jan,DJF\n1880,-.18,***\n1881,-.19,-.17\n",
        "DJF",
        [NAN, -0.17],
    ),
    "GISS's graph": (
        "Temperature Index (C)\n------------\n\nYear No_Smoothing  Lowess(5)\n--------\n"
        "1880  -0.17  -0.10\n1881  -0.09  -0.13\n",
        "Lowess(5)",
        [-0.1, -0.13],
    ),
    "GISS's text": (
        "   INDEX in 0.01 degrees  base period: 1951-1980\n\n           AnnMean\nYear   Jan  DJF  Year\n"
        "1880   -18 ****  1880\n1881   -19  -17  1881\n\nYear   Jan  DJF  Year\n1882    16    8  1882\n"
        "Year   Jan  DJF  Year\n\nDivide by 100 to get changes in degrees.\n",
        "DJF",
        [NAN, -17, 8],
    ),
    "the World Bank": (
        '\ufeff"Data Source","Indicators",\n\n"Last Updated Date","2024-06-28",\n\n'
        '"Country Name","Code","1960","1961","1962",\n"Aruba","ABW","","","",\n'
        '"Korea, Rep.","KOR","5","6","7",\n'
        '"Peru","PER","1900","1950","2100",\n',
        "1961",
        [NAN, 6, 1950],
    ),
    "its DataBank": (
        "Country,Code,1990 [YR1990]\nPeru,PER,..\nChad,TCD,5.5\nFiji,FJI,6\nCuba,CUB,7\n,,\n,,\n"
        "Data from database: Indicators,,\nLast Updated: 12/18/2023,,\n",
        "1990 [YR1990]",
        [NAN, 5.5, 6, 7],
    ),
    "Eurostat": (
        "unit,geo\\TIME\t2019-01 \t2019-02 \nPC,AT\t1.5 \t: \nPC,BE\t: c\t2.5 \n",
        "2019-02",
        [NAN, 2.5],
    ),
    "the ONS": (
        '"Title","RATE"\n"CDID","D7G7"\n"PreUnit",""\n"Unit","%"\n"Release date","17-01-2024"\n'
        '"Important notes",\n' + "".join(f'"{1989 + i}","{i}.5"\n' for i in range(9)),
        "RATE",
        [i + 0.5 for i in range(9)],
    ),
    "Destatis": (
        "Tabelle: 61111-0002\nPreisindex: Deutschland, Monate;;;\n;;Index;Veränderung\n;;2020=100;in (%)\n"
        "2023;Januar;114,3;+8,7\n2023;März;116,1;-\n2023;April;...;...\n__________\n"
        "© Statistisches Bundesamt, 2024\nStand: 04.01.2024 / 14:00:00\n",
        "Index",
        [114.3, 116.1, NAN],
    ),
    "words set by spaces": ("city       mean temp\nNew York   12.5\nBern       9\n", "mean temp", [12.5, 9]),
    "dates and times set by spaces": ("time  y\n2024-01-01 12:00  5\n2024-01-01 13:00  6\n", "y", [5, 6]),
    "hundreds set by spaces": ("a b c\n420 480 600\n360 540 660\n", "b", [480, 540]),
    "a number and a word": ("x pet\n1.5 cat\n2.5 dog\n", "x", [1.5, 2.5]),
    "only words": ("group outcome\nold yes\nold no\nnew no\n", "outcome", ["yes", "no", "no"]),
    "spaces between thousands": ("Monthly sales\n1 200\n980\n2 300\n", "Monthly sales", [1200, 980, 2300]),
    "years with one left out": ("1991,1992,1994\n5,3000,7\n4000,2,9000\n", "1994", [7, 9000]),
    "heights": ("day,10m,50m\n2024-01-01,1.5,3\n2024-01-02,2.5,4\n", "50m", [3, 4]),
    "two years": ("name,2020,2021\na,5,4000\nb,3000,7\n", "2021", [4000, 7]),
    "pandas' array": ("0,1\n0.5,0.2\n0.1,0.9\n", "1", [0.2, 0.9]),
    "a comment that names some columns": (
        "# year mean\n1958 1 315.7\n1958 2 317.4\n",
        "column_3",
        [315.7, 317.4],
    ),
    "details": ("Station,Bern\nLatitude,46.9\n\nsite,y\nA,1\nB,2\n", "y", [1, 2]),
    "wavelengths": ("400,402,404\n0.1,0.2,0.3\n0.2,0.1,0.5\n", "402", [0.2, 0.1]),
    "a number sign as a name": ("#,y\n1,5\n2,6\n", "y", [5, 6]),
    "a number sign beside years": ("#,2020,2021,2022\n1,5,6,7\n2,6,1,3\n", "2021", [6, 1]),
    "a number sign as a label": ("key,y\n#,5\na,6\n#,7\n", "y", [5, 6, 7]),
    "number signs in data": ("color,y\n#ff0000,1\n#00ff00,2\nred,3\n#N/A,4\n", "y", [1, 2, 3, 4]),
    "pandas' series": (",y\n0,1.5\n1,2.5\n", "y", [1.5, 2.5]),
    "last rows with gaps": ("city,y\nBern,1\nRome,2\nOslo,3\nNew York,\n", "y", [1, 2, 3, NAN]),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_published_layouts(read, name):
    text, column, values = LAYOUTS[name]
    assert_column(read(text), column, values)


@pytest.mark.parametrize("sizes", [(100, 20), (2, 100), (5000, 3)])
@pytest.mark.parametrize("joint", ["\nx,y\n", "\ufeffX,Y\n", "\n", "Total,9\n\nExport of March\nx,y\n"])
@pytest.mark.parametrize("label", ["{}", "site{}"])
def test_joined_exports_keep_every_row(read, sizes, joint, label):
    rows = [f"{label.format(i)},{i / 4}\n" for i in range(sum(sizes))]
    with pytest.warns(UserWarning, match="skipped"):
        frame = read("x,y\n" + "".join(rows[: sizes[0]]) + joint + "".join(rows[sizes[0] :]))
    assert_column(frame, "y", np.arange(sum(sizes)) / 4)


@pytest.mark.parametrize(
    ("text", "said", "column", "values"),
    [
        ("a,b\nc,d\n", {"header": False}, "column_2", ["b", "d"]),
        ("Sales, monthly\n1,2,3\n4,5,6\n", {"header": False}, "column_2", [2, 5]),
        ("7,3\n5,4\n8,2\n", {"header": True}, "3", [4, 2]),
        ("a,b\nfoot,pound\n1,2\n3,4\n", {"header_line": 1}, "b", [2, 4]),
        ("a,b\n" + "1,2\n" * 300 + "u,v,w\n3,4,5\n", {"header_line": 302}, "w", [5]),
        ("n;y\n950;1\n1.020;2\n", {"decimal": ","}, "n", [950, 1020]),
        ("n;y\n950;1\n1.020;2\n", {"decimal": "."}, "n", [950, 1.02]),
        ("n;y\n950;1,5\n1.020;2\n", {}, "n", [950, 1020]),
        ("a:b\n1:2\n", {"separator": ":"}, "b", [2]),
        ("a,b\n1,x\n2,-99.0\n3,4\n", {"missing": ["x", "-99"]}, "b", [NAN, NAN, 4]),
        ("a,b\nŁódź,1\n".encode("cp1250"), {"encoding": "cp1250"}, "a", ["Łódź"]),
        ("a,b\nNA,1\nEU,2\n", {}, "a", ["NA", "EU"]),
        ("a,b\nNa,1\nK,2\n", {}, "a", ["Na", "K"]),
    ],
)
def test_what_settles_a_doubt(read, text, said, column, values):
    assert_column(read(text, **said), column, values)


@pytest.mark.parametrize(
    ("name", "pack"), [("a.csv.gz", gzip.compress), ("a.txt.bz2", bz2.compress), ("a.XZ", lzma.compress)]
)
def test_compressed_files_are_read_unless_cut_short(read, name, pack):
    packed = pack(b"x,y\n1,2\n")
    assert_column(read(packed, name), "y", [2])
    for broken in packed[:-9], b"x,y\n1,2\n":
        with pytest.raises(ValueError, match="cannot be read as a whole"):
            read(broken, name)


def test_a_file_that_unpacks_beyond_the_memory_is_refused(read, monkeypatch):
    monkeypatch.setattr(sources, "_GROWTH", 10**12)
    with pytest.raises(MemoryError, match=r"a\.gz"):
        read(gzip.compress(b"1\n" * 10**5), "a.gz")


def test_an_archive_gives_its_data_and_not_its_notes(read, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("notes.csv", "y\n7\n")
        archive.writestr("data.csv", "x,y\n1,2\n3,4\n")
    with pytest.warns(UserWarning, match=r'not "notes\.csv"'):
        assert_column(read(None, "a.zip"), "y", [2, 4])
    assert_column(read(None, "a.zip", sheet="notes.csv"), "y", [7])


def test_workbooks(read, tmp_path):
    book = openpyxl.Workbook()
    day = datetime.datetime(2024, 2, 1)
    rows = [
        ["day", "n", "ok", 2020],
        [day, 950, True, "#N/A"],
        [day.replace(hour=6), 1.125, False, 0.1 + 0.7],
    ]
    for row in [["Soundings"], [], *rows]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    frame = read(None, "a.xlsx")
    assert frame.iloc[1].tolist() == [day.replace(hour=6), 1.125, "FALSE", 0.1 + 0.7]
    assert_column(frame, "2020", [NAN, 0.1 + 0.7])
    book.copy_worksheet(book.active).title = "Other"
    book["Other"]["B4"] = 7
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(ValueError, match=r'"Sheet", "Other".*--sheet'):
        read(None, "a.xlsx")
    assert_column(read(None, "a.xlsx", sheet="other"), "n", [7, 1.125])
    with pytest.raises(ValueError, match="not a whole workbook"):
        read("x,y\n1,2\n", "b.xlsx")


@pytest.mark.parametrize("mark", ";\t")
def test_commas_in_titles_and_in_numbers_do_not_outvote_the_separator(tmp_path, mark):
    rows = "".join(f"2024-01-1{day};Bern;{day},5\n" for day in range(3, 8)).replace(";", mark)
    (tmp_path / "data.csv").write_text("By,me\nOn,2024-01-05\n\n" + rows)
    with pytest.warns(UserWarning):
        assert read_table(tmp_path / "data.csv").numbers("column_3").tolist() == [3.5, 4.5, 5.5, 6.5, 7.5]


def test_a_list_in_every_row_does_not_become_the_columns(tmp_path):
    (tmp_path / "data.csv").write_text("id,tags\n" + "".join(f"{row},a;b;c\n" for row in range(5)))
    assert read_table(tmp_path / "data.csv").names == ["id", "tags"]


WORDS = ["Zürich", "São Paulo", "Bern", "a, b", 'the "x"', "O’Neil"]


@settings(max_examples=250, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 2**31),
    n=st.sampled_from([6, 30, 250]),
    dialect=st.sampled_from(
        [(",", "."), (";", ","), (";", "."), ("\t", "."), ("\t", ","), ("|", "."), (" ", ".")]
    ),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    gap=st.sampled_from(["NA", "?", "***", "#N/A", "-", ""]),
    dates=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"]),
    above=st.sampled_from(
        ["", "Soundings\n", "Soundings, 2024\n\n", "# a, b; c\n#\n", "By,me\nOn,2024-01-05\n\n"]
    ),
    below=st.sampled_from(["", "\n\n", "\nSource: a survey\n", "-----\n", "# end, of file\n"]),
    header=st.booleans(),
    cut=st.sampled_from([None, 1, 4]),
    packed=st.booleans(),
)
def test_one_table_in_any_ordinary_form_reads_the_same(
    tmp_path_factory, seed, n, dialect, encoding, newline, gap, dates, above, below, header, cut, packed
):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-13", periods=n),
            "depth": rng.normal(0, 900, n).round(2),
            "site": rng.choice(WORDS, n),
            "count": rng.integers(0, 2000, n).astype(float),
        }
    )
    table.loc[rng.integers(n), "depth"] = NAN
    table.loc[rng.integers(n), "site"] = "5 °C"  # Many of these would make it a column of quantities.
    table = table[rng.permutation(table.columns)]
    form = {"sep": dialect[0], "decimal": dialect[1], "date_format": dates, "float_format": "%.10g"}
    form["na_rep"] = gap or ("NA" if dialect[0] == " " else "")
    parts = [table[:cut], table[cut:]] if cut else [table]
    text = above + "\n".join(part.to_csv(index=False, header=header, **form) for part in parts) + below
    data = text.replace("\n", newline).encode(encoding)
    path = tmp_path_factory.getbasetemp() / ("form.csv.gz" if packed else "form.csv")
    path.write_bytes(gzip.compress(data) if packed else data)
    with warnings.catch_warnings(action="ignore"):
        frame = read_table(path).frame()
    assert header == (list(frame) == list(table))
    pd.testing.assert_frame_equal(frame.set_axis(table.columns, axis=1), table, check_dtype=False)


PIECES = [
    *'ab1-,,;\t "\n\n\n%\0#|?',
    "2.5",
    "NA",
    "1/2/2024",
    "2024-01",
    "---",
    "1.020",
    "  ",
    "Total",
    "\r",
    "é",
]
SAID = [
    {},
    {},
    {},
    {"HEADER": True},
    {"HEADER": False},
    {"HEADER_LINE": 2},
    {"DECIMAL": ","},
    {"SEPARATOR": " "},
]


def read_or_refuse(path, text, said):
    path.write_bytes(text.encode())
    for name, value in said.items():
        getattr(hints, name).set(value)
    try:
        table = read_table(path)
        assert len(table.frame()) == len(table) <= text.count("\n") + text.count("\r") + 1
    except ValueError as error:
        assert str(error).startswith(str(path))


@settings(max_examples=400, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(SAID))
def test_any_text_is_read_or_refused_by_name(tmp_path_factory, text, said):
    copy_context().run(read_or_refuse, tmp_path_factory.getbasetemp() / "any.csv", text, said)
