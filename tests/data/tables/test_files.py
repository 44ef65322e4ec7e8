"""Formats, headers and encodings."""

import bz2
import gzip
import io
import lzma
import warnings
import zipfile

import pandas as pd
import pytest

from cl_lightning import UserError
from cl_lightning.data.intake import BadSamples
from cl_lightning.data.table import read_frame, read_rows
from cl_lightning.data.tables import _text, load_table
from cl_lightning.errors import DataWarning
from own_files import rows_of, scenario_of

TEXT = "size,colour,label\n1.5,red,007\n2,,b\n,blue,b\n"
ROWS = [([1.5, 0], "007"), ([2, None], "b"), ([None, 1], "b")]
BARE = TEXT.partition("\n")[2]


def zipped(*contents):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for number, content in enumerate(contents):
            archive.writestr(f"{number}.csv", content)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [
        (".gz", gzip.compress),
        ("", gzip.compress),
        (".bz2", bz2.compress),
        (".XZ", lzma.compress),
        (".zip", zipped),
    ],
)
def test_a_compressed_file_reads_as_the_plain_one(tmp_path, suffix, pack):
    content, name = pack(TEXT.encode("utf-16")), f"data.csv{suffix}"
    assert (
        rows_of(scenario_of(tmp_path, content, name=name))
        == rows_of(scenario_of(tmp_path, TEXT, name=name))
        == ROWS
    )
    with pytest.raises(UserError, match="cannot be read"):
        scenario_of(tmp_path, content[:-9], name=name)


def test_a_workbook_is_read_from_the_sheet_with_the_label(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    book.active.append(["Read me", "first"])
    sheet = book.create_sheet("Birds")
    for row in (
        ["Birds"],
        [],
        ["size", "colour", "label"],
        [1.5, "red", "007"],
        [2, None, "b"],
        [None, "blue", "b"],
    ):
        sheet.append(row)
    book.save(tmp_path / "book.xlsx")
    with pytest.warns(DataWarning, match="Only the sheet 'Birds'"):
        assert rows_of(scenario_of(tmp_path, (tmp_path / "book.xlsx").read_bytes(), name="a.xlsx")) == ROWS


@pytest.mark.parametrize("label", [None, 3, -1, "last", "column_3"])
def test_a_file_without_a_header_has_its_columns_by_position(tmp_path, label):
    first = scenario_of(tmp_path, "Birds,\n" + BARE.replace("\n", ",\n"), header=False, label=label)
    assert rows_of(first) == rows_of(scenario_of(tmp_path, BARE, first)) == ROWS


def test_later_files_without_a_header_follow_the_first(tmp_path):
    def read(text, schema, **options):
        (tmp_path / "new.csv").write_text(text)
        batches = read_rows(tmp_path / "new.csv", schema, "auto", None, BadSamples(False), **options)
        return next(batches)[1].tolist()

    schema = scenario_of(tmp_path, "a,1,red\nb,2,blue\n", header=False, label="first").inputs.schema
    assert read("?,5,blue\n", schema) == read("5,blue\n", schema) == [[5, 1]]
    assert read_frame(pd.DataFrame([[5, "blue"]]), schema).tolist() == [[5, 1]]
    with pytest.raises(UserError, match="has 4 columns and no header"):
        read("a,5,blue,7\n", schema)
    assert read("5,blue\n", scenario_of(tmp_path, TEXT).inputs.schema, header=False) == [[5, 1]]


def test_a_missing_header_is_named(tmp_path):
    for text in (BARE, "red,big,a\nred,small,b\nblue,big,a\n"):
        with pytest.raises(UserError, match=r"seems to have no header.*scenario\.header=false"):
            scenario_of(tmp_path, text)
    with pytest.warns(DataWarning, match="seems to have no header"):
        scenario_of(tmp_path, "0.5,7\n1.5,7\n2.5,8\n", label="7")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        scenario_of(tmp_path, "2023,2024,label\n1,2,a\n3,4,b\n")


def test_a_first_column_that_the_header_does_not_name(tmp_path):
    with pytest.warns(DataWarning, match="taken as the label"):
        published = scenario_of(tmp_path, ";;; A note\n\nx,y\n\nsky,1,2\npath,3,4\nsky,5,6\n")
    assert rows_of(published) == [([1, 2], "sky"), ([3, 4], "path"), ([5, 6], "sky")]
    with pytest.warns(DataWarning, match="Column 1 .* has no name"):
        assert rows_of(scenario_of(tmp_path, 'x,label\n"1",7,a\n"2",8,b\n')) == [([7], "a"), ([8], "b")]
    with pytest.raises(UserError, match="it has 3 cells"):  # decimal commas that were not quoted
        scenario_of(tmp_path, "x,label\n1,5,a\n7,5,b\n")


def test_what_cannot_be_read_is_named(tmp_path):
    with pytest.raises(UserError, match="ARFF"):
        scenario_of(tmp_path, "% Birds\n@RELATION birds\n@attribute x numeric\n@data\n1,a\n")
    with pytest.raises(UserError, match="Multiple files"):
        scenario_of(tmp_path, zipped(TEXT, TEXT), name="two.zip")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_late_accent_decides_the_encoding_and_a_guess_is_shown(tmp_path, monkeypatch, encoding):
    monkeypatch.setattr(_text, "_BLOCK", 16)
    content = ("x,label\n" + "1,tea\n" * 300 + "2,café\n").encode(encoding)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert rows_of(scenario_of(tmp_path, content))[-1] == ([2], "café")
    said = [str(each.message) for each in caught]
    assert len(said) == (encoding == "cp1252")
    assert all("Windows-1252" in text and "'café'" in text and "scenario.encoding" in text for text in said)


def test_a_table_is_loaded_as_cells_with_its_labels_and_ids(tmp_path):
    (tmp_path / "t.csv").write_text("Key;Size;Kind\n01;1,5; a\n\n02;2;\n03;3;NA\n")
    table = load_table(tmp_path / "t.csv", label="kind", id="key", bad=BadSamples(True))
    assert table[1:] == (["a", "NA"], ["01", "03"], "Kind", ["Key", "Size", "Kind"], [1, 3])
    assert table.cells.to_dict() == {"Size": {2: "1,5", 5: "3"}}
    with pytest.raises(UserError, match=r"no column 'intent' \(--label\)"):
        load_table(tmp_path / "t.csv", label="intent")
