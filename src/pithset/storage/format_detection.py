"""Expand file name patterns, and choose a reader for each file from its first bytes."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from uuid import uuid4

from pithset.runtime.errors import InputError
from pithset.storage.binary_readers import LayerReader, NpyReader, ParquetReader
from pithset.storage.csv_reader import CsvReader
from pithset.storage.grid_reader import ReadOptions
from pithset.storage.tables import TableReader, convert_read_errors
from pithset.storage.xlsx_reader import XlsxReader

# The signatures of GeoPackage, Shapefile and FlatGeobuf.
_LAYER_SIGNATURES = (b"SQLite format 3\0", b"\0\0\x27\x0a", b"fgb\3fgb")
_JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"')


def split_selector(name: str) -> tuple[str, str | None]:
    """Split FILE#NAME into the file and its sheet or layer, unless a file has that whole name."""
    for match in () if os.path.exists(name) else re.finditer("#", name):
        if glob.glob(name[: match.start()], recursive=True) or os.path.exists(
            name[: match.start()]
        ):
            return name[: match.start()], name[match.end() :]
    return name, None


def get_file_identity(name: str) -> object:
    """Return a value that is equal for all names of one file, of which "-" is standard input."""
    try:
        status = os.fstat(sys.stdin.fileno()) if name == "-" else os.stat(name)
    except OSError:
        return name if name == "-" else os.path.realpath(name)
    # Some network drives report the inode 0 for every file.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(name)


def expand_patterns(patterns: Sequence[str]) -> list[str]:
    """Return the file names that match `patterns`, of which "-" means standard input."""
    names: dict[object, str] = {}
    for pattern, selector in map(split_selector, patterns):
        is_literal = pattern == "-" or os.path.exists(pattern)
        if not (matches := [pattern] if is_literal else sorted(glob.glob(pattern, recursive=True))):
            raise InputError(f"{pattern}: no such file")
        for name in matches:
            if os.path.isdir(name):
                suffix = next((path.suffix for path in Path(name).rglob("[!._]*.*")), ".csv")
                example = os.path.join(name, "**", f"*{suffix}")
                raise InputError(f"{name} is a directory; specify its files, as in '{example}'")
            if (identity := (get_file_identity(name), selector)) in names:
                raise InputError(f"{name} is named twice: its rows would be duplicated")
            names[identity] = name if selector is None else f"{name}#{selector}"
    return list(names.values())


@dataclass(frozen=True)
class TableOpener:
    """The reading options that all files share. A pipe is copied to `temporary_directory`."""

    temporary_directory: Path
    options: ReadOptions = field(default_factory=ReadOptions)
    skips_missing: bool = False

    def open(self, name: str, **overrides: Any) -> TableReader:
        """Return a reader for the file `name`. `overrides` replace fields of `options`."""
        display_name = "standard input" if name == "-" else name
        name, selector = split_selector(name)
        path = Path(name).absolute()
        if is_pipe := name == "-" or not path.is_file():  # A pipe can be read only once.
            path = self.temporary_directory / uuid4().hex
            source = sys.stdin.fileno() if name == "-" else name
            with open(source, "rb", closefd=name != "-") as pipe, path.open("wb") as copy:
                shutil.copyfileobj(pipe, copy)
        options = replace(self.options, sheet=selector or self.options.sheet, **overrides)
        with convert_read_errors(display_name):
            table = _create_reader(path, display_name, selector, options)
        if selector and not isinstance(table, XlsxReader | LayerReader):
            raise InputError(f"{name} has no sheets or layers; remove {'#' + selector!r}")
        table.skips_missing = self.skips_missing
        table.is_temporary_copy = is_pipe
        return table


def _create_reader(
    path: Path, display_name: str, layer: str | None, options: ReadOptions
) -> TableReader:
    with path.open("rb") as file:
        magic = file.read(64)
    if magic.startswith(b"PAR1"):
        return ParquetReader(path, display_name, options.decimal)
    if magic.startswith(b"\x93NUMPY"):
        return NpyReader(path, display_name)
    if magic.startswith(_LAYER_SIGNATURES) or path.suffix.lower() == ".zip":
        return LayerReader(str(path), display_name, layer, options.decimal)
    if _JSON_OBJECT.match(magic):
        # The prefix selects GDAL's driver. Other drivers read JSON that refers to further files.
        driver = "GeoJSONSeq" if path.suffix.lower() in (".geojsonl", ".geojsons") else "GeoJSON"
        return LayerReader(f"{driver}:{path}", display_name, layer, options.decimal)
    if magic.startswith(b"PK\x03\x04"):
        return XlsxReader(path, display_name, options)
    if magic.startswith((b"\x89PITH", b"\xd0\xcf\x11\xe0")):
        raise InputError(
            f"{display_name} is a .pith or an .xls file; "
            "a table must be CSV, Parquet, .xlsx, .npy or a GIS layer"
        )
    return CsvReader(path, display_name, options)
