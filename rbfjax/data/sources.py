"""From a path to its text, or to the rows of a workbook."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from rbfjax._runtime.memory import require_memory
from rbfjax.data import hints
from rbfjax.data.names import find, listing
from rbfjax.validation import warn

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK = 2**24  # Bytes that are read between two looks at the memory.
_GROWTH = 12  # Bytes of memory for each byte of text, while it is split into cells.


def read_text(path: Path) -> str:
    """The text of a file, which may be compressed."""
    import ftfy

    data, encoding = _read_bytes(path), hints.ENCODING.get()
    try:
        text, found = (data.decode(encoding), encoding) if encoding else ftfy.guess_bytes(data)
    except (UnicodeError, LookupError) as error:
        raise ValueError(f"{path} cannot be read as text: {error}. See --encoding.") from None
    if text.count("\0", 0, 4096) > 8:
        raise ValueError(f"{path} is not text. Give it the suffix of its format, or see --encoding.")
    if not (encoding or found.startswith("utf")):
        warn(f"{path} is read as {found.removeprefix('sloppy-')}. If letters look wrong, give --encoding.")
    return text.replace("\ufeff", "")  # Each of two joined exports begins with a byte order mark.


def _read_bytes(path: Path) -> bytes:
    suffix = path.suffix.lower()
    with path.open("rb") as file:
        try:
            if suffix != ".zip":
                return _read_all(path, _OPENERS[suffix](file) if suffix in _OPENERS else file)
            with zipfile.ZipFile(file) as archive:
                sizes = {m.filename: m.file_size for m in archive.infolist() if "__MACOSX/" not in m.filename}
                return _read_all(path, archive.open(_choose(path, sizes, "file")))
        except (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} cannot be read as a whole {suffix} file: {error}.") from None


def _read_all(path: Path, file: IO[bytes]) -> bytes:
    blocks = []
    while block := file.read(_BLOCK):
        blocks.append(block)
        size = _GROWTH * sum(map(len, blocks))
        require_memory(size, f"Reading only the start of {path}", "Use a sample, or rbfjax.scale.")
    return b"".join(blocks)


def read_workbook(path: Path) -> list[list[str]]:
    """The rows of a workbook's table as text, from the first row of its sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    with path.open("rb") as file:
        try:
            book = CalamineWorkbook.from_filelike(file)
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            }
        except CalamineError as error:
            raise ValueError(f"{path} is not a whole workbook: {error}.") from None
    sheet = sheets[_choose(path, {name: s.height * s.width for name, s in sheets.items()}, "sheet")]
    require_memory(100 * sheet.total_height * sheet.total_width, f"Reading {path}", "Clear its stray cells.")
    return [list(map(_cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]


def _cell_text(value: Any) -> str:
    if hasattr(value, "total_seconds"):
        value = value.total_seconds() / 86_400
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return str(value).upper() if isinstance(value, bool) else str(value)


def _choose(path: Path, sizes: Mapping[str, int], what: str) -> str:
    """The part that the user named, or the one that dwarfs the rest, as data do their notes."""
    if wanted := hints.SHEET.get():
        return find([wanted], sizes, path, what)[0]
    filled = sorted((name for name in sizes if sizes[name]), key=lambda name: -sizes[name])
    if not filled:
        raise ValueError(f"{path} is empty. It needs a row of column names and rows of values.")
    if sizes[filled[0]] < 2 * sum(sizes[name] for name in filled[1:]):
        raise ValueError(f"{path} has the {what}s {listing(filled, 30)}. Choose one with --sheet.")
    if filled[1:]:
        warn(f'{path}: the {what} "{filled[0]}" is read, and not {listing(filled[1:])}. See --sheet.')
    return filled[0]
