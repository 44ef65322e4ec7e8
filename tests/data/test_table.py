import csv
import io
import warnings
from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from cl_lightning import UserError
from cl_lightning.data.tables import _cells
from cl_lightning.data.tables import _file as _table_file
from cl_lightning.errors import DataWarning
from own_files import rows_of, scenario_of

pytestmark = pytest.mark.usefixtures("no_plots")

CLEAN = "size,weight,colour,label\n1.5,1200,red,007\n-2.25,,grün,NA\n3,7,,1.0\n"
ROWS = [([1.5, 1200, 0], "007"), ([-2.25, None, 1], "NA"), ([3, 7, None], "1.0")]


GERMAN = CLEAN.replace(",", ";").replace("1.5", "1,5").replace("2.25", "2,25")
SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": GERMAN,
    "grouped thousands": GERMAN.replace("1200", "1.200"),
    "quoted thousands": CLEAN.replace("1200", '"1,200"'),
    "tabs in UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-le"),
    "UTF-32": CLEAN.encode("utf-32"),
    "BOM": CLEAN.encode("utf-8-sig"),
    "Windows-1252 and CRLF": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "padded with zeros": CLEAN.replace("red", "red\0"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Birds, 2024,,\n\n" + CLEAN,
    "title that is the label's name": "label\n" + CLEAN,
    "sep line": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "spaces and case": CLEAN.replace(",", " , ").replace("label", "LABEL"),
    "spaces before quotes": CLEAN.replace(",red,007", ', "red", "007"'),
    "wide digits and a true minus": CLEAN.replace("1.5", "\uff11\uff0e\uff15").replace("-", "\u2212"),
    "joined files": CLEAN.replace("3,7", "size,weight,colour,label\n3,7"),
    "joined files with marks": CLEAN.replace("3,7", '\ufeff"Size",weight,colour,Label\n3,7'),
    "words for missing": CLEAN.replace(",,grün", ",N/A,grün"),
    "decomposed umlaut": CLEAN.replace("ü", "u\u0308"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_a_spreadsheet_saves_it_reads_as_the_clean_one(tmp_path, name):
    clean, saved = scenario_of(tmp_path, CLEAN), scenario_of(tmp_path, SAVED[name])
    assert rows_of(saved) == ROWS
    assert saved.inputs.schema["columns"][2]["categories"] == ["red", "grün"]
    assert saved.train_hashes.tolist() == clean.train_hashes.tolist()


def test_parquet_reads_as_the_same_csv(tmp_path):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {
        "size": [1.5, -2.25, None, 3],
        "weight": [1200, None, None, 7],
        "colour": arrow.array(["red", "grün", None, None]).dictionary_encode(),
        "label": ["007", "NA", None, "1.0"],
        "tags": [[1], [], None, [2]],
    }
    parquet.write_table(arrow.table(columns), content := io.BytesIO())
    scenario = scenario_of(tmp_path, content.getvalue(), ignore=["tags"])
    assert rows_of(scenario) == ROWS
    assert scenario.train_hashes.tolist() == scenario_of(tmp_path, CLEAN).train_hashes.tolist()
    with pytest.raises(UserError, match="cannot be read as Parquet"):
        scenario_of(tmp_path, content.getvalue()[:-20])


def test_a_later_file_may_reorder_respell_and_add(tmp_path):
    first = scenario_of(tmp_path, CLEAN)
    with pytest.warns(DataWarning, match="not trained on 'note'"):
        later = scenario_of(
            tmp_path, "Label,note,COLOUR, Weight ,size\nx,hi,blue,2,1\n007,,red,1200,1.5\n", first
        )
    assert rows_of(later) == [([1, 2, 2], "x"), ROWS[0]]
    assert later.train_hashes[1] == first.train_hashes[0]
    assert first.inputs.schema["columns"][2]["categories"] == ["red", "grün"]
    with pytest.raises(UserError, match="no column 'weight', 'colour'"):
        scenario_of(tmp_path, "size,label\n1,a\n", first)
    with pytest.raises(UserError, match="trained with 'size' as a feature"):
        scenario_of(tmp_path, CLEAN, first, ignore="size")


def test_rows_that_look_like_a_header_of_numbers_are_kept(tmp_path):
    assert rows_of(scenario_of(tmp_path, "0,1\n0,1\n1,0\n", label="1")) == [([0], "1"), ([1], "0")]


def test_a_named_decimal_mark_holds_for_later_files_of_its_kind(tmp_path):
    grouped = "x\tlabel\n4.686\ta\n"
    named = scenario_of(tmp_path, grouped, decimal="comma")
    later = scenario_of(tmp_path, grouped, named)
    assert rows_of(later) == rows_of(scenario_of(tmp_path, grouped, later)) == [([4686], "a")]
    assert rows_of(scenario_of(tmp_path, "x\tlabel\n4.5\ta\n", named)) == [([4.5], "a")]
    only_shown = scenario_of(tmp_path, "x\tlabel\n4,5\ta\n")
    for content, earlier in ((grouped.replace("\t", ","), named), (grouped, only_shown)):
        with pytest.raises(UserError, match="may have a decimal mark or a thousands mark"):
            scenario_of(tmp_path, content, earlier)


def test_a_named_encoding_holds_for_later_files_that_are_not_unicode(tmp_path):
    text = "x,label\n1,кот\n"
    first = scenario_of(tmp_path, text.encode("cp1251"), encoding="cp1251")
    for content in (text.encode("cp1251"), text.encode()):
        assert rows_of(scenario_of(tmp_path, content, first)) == [([1], "кот")]


def test_task_and_time_columns_hold_for_the_later_files_that_have_them(tmp_path):
    days = range(20, 0, -1)
    dated = "x,day,lot,label\n" + "".join(f"{day},{day}/01/2024,{day // 11},a\n" for day in days)
    (tmp_path / "test.csv").write_text("x,label\n0,a\n")
    options = {"time": "day", "time_format": "%d/%m/%Y", "task": "lot", "test": tmp_path / "test.csv"}
    undated = scenario_of(tmp_path, "x,label\n1,a\n", scenario_of(tmp_path, dated, **options))
    later = scenario_of(tmp_path, dated, undated, shuffle=True)
    assert [len(task) for task in later.tasks] == [10, 10]
    assert [x for (x,), _ in rows_of(later)] == sorted(days)
    ignoring = scenario_of(tmp_path, dated, undated, ignore=["day", "lot"])
    assert [x for (x,), _ in rows_of(ignoring)] == list(days)


def many(row, count=60):
    return "x,label\n" + "".join(row.format(number) + "\n" for number in range(count))


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("x,label\n", {}, "no rows below its header"),
        ("label\na\n", {}, "no column left"),
        (
            CLEAN,
            {"label": "color"},
            "Did you mean colour. Its columns are 'size', 'weight', 'colour', 'label'",
        ),
        (GERMAN, {"label": "kind"}, "Its columns are 'size', 'weight', 'colour', 'label'"),
        (CLEAN, {"ignore": ["id"]}, "no column 'id' .scenario.ignore"),
        ("x,x ,label\n1,2,a\n", {}, "same name: 'x'"),
        (CLEAN + "inf,1,red,a\n", {}, "line 5: 'size' is 'inf', which is infinite"),
        (CLEAN + "1e39,1,red,a\n", {}, "too large"),
        (CLEAN + "\n1,heavy,red,a\n", {}, "line 6: 'weight' is 'heavy', in a column of numbers"),
        (CLEAN + "1_0,1,red,a\n", {}, "'size' is '1_0'"),
        (CLEAN + '"1,5",1,red,a\n', {}, "other numbers have a decimal point"),
        (CLEAN + "1,5,1,red,a\n", {}, "line 5: it has 5 cells"),
        (CLEAN + "weight,size,colour,label\n", {}, "line 5: the header comes again"),
        (CLEAN + "1,1\n", {}, "line 5: it has 2 cells"),
        (CLEAN + "1,1,red, \n", {}, "line 5: 'label' is empty"),
        (CLEAN.replace("007", '"007'), {}, "line 2: .* quote"),
        ("x;label\n1.234;a\n", {}, "line 2: '1.234' may have a decimal mark or a thousands mark"),
        ("x\tlabel\n1,234\ta\n", {}, "scenario.decimal=comma"),
        ("x,label\n01/02/2024,a\n", {}, "line 2: .01/02/2024. may have the day or the month first"),
        ("x,t,label\n1,01/02/2024,a\n", {"time": "t"}, "scenario.time_format"),
        (many("1,id{}"), {}, "60 distinct values in 60 rows"),
        (many("1,{}.5", 30) + many("1,{}.5", 30) * 3, {}, "as ids or measurements would"),
        (many("1,{}", 2001), {}, "more than 2,000 distinct labels"),
        (many("{},a", 1001).replace("\n", ",1\n"), {"task": "x"}, "more than 1,000 tasks"),
        (many("word{},a", 10_001), {"categorical": "x"}, "more than 10,000 distinct texts"),
        (",".join(map(str, range(20_001))), {}, "limit is 20,000"),
        (b"\0" + CLEAN.encode(), {}, "name its encoding"),
        (CLEAN.encode("cp1252"), {"encoding": "klingon"}, "cannot be read as klingon"),
        (b"PK\x03\x04", {}, "workbook"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_input_is_refused_by_name(tmp_path, content, options, message):
    with pytest.raises(UserError, match=message):
        scenario_of(tmp_path, content, **options)


def test_options_settle_what_is_ambiguous(tmp_path):
    assert rows_of(scenario_of(tmp_path, "x;label\n1.250;a\n", decimal="comma")) == [([1250], "a")]
    assert rows_of(scenario_of(tmp_path, "x;label\n1.250;a\n", decimal="point")) == [([1.25], "a")]
    assert rows_of(scenario_of(tmp_path, "x,label\n7,a\n9,b\n", categorical="x")) == [([0], "a"), ([1], "b")]
    assert len(scenario_of(tmp_path, many("1,id{}"), max_labels=100).curriculum.labels) == 60
    assert rows_of(scenario_of(tmp_path, "x,label\n1,猫\n".encode("sjis"), encoding="sjis")) == [([1], "猫")]


@pytest.mark.parametrize(("late", "expected"), [("1,5", 1.5), ("1.5", 1.5), ("1.250", None), ("1,250", None)])
def test_the_decimal_mark_may_show_only_late_in_a_file(tmp_path, monkeypatch, late, expected):
    monkeypatch.setattr(_table_file, "_CELLS_PER_CHUNK", 1)
    content = many("{},a", 250).replace(",", ";") + f"{late};a\n"
    if expected is None:
        with pytest.raises(UserError, match="decimal mark or a thousands mark"):
            scenario_of(tmp_path, content)
    else:
        assert rows_of(scenario_of(tmp_path, content))[-1] == ([expected], "a")


def test_bad_rows_can_be_skipped_and_counted(tmp_path):
    with pytest.warns(DataWarning, match="Skipped 3 bad samples: .*line 5.*line 6.*line 7"):
        scenario = scenario_of(tmp_path, CLEAN + "inf,1,red,a\n1,1\n1,1,red,\n", skip_bad=True)
    assert (rows_of(scenario), scenario.data_summary["skipped"]) == (ROWS, 3)


def test_labels_that_differ_in_case_or_spaces_get_a_warning(tmp_path):
    with pytest.warns(DataWarning, match="'sea lion', 'Sea Lion', 'sealion' differ only in case or spaces"):
        assert (
            len(scenario_of(tmp_path, "x,label\n1,sea lion\n2,Sea Lion\n3,sealion\n").curriculum.labels) == 3
        )
    for padded in ("cat ", " cat"):
        with pytest.warns(DataWarning, match="only in spaces around them"):
            assert scenario_of(tmp_path, f"x,label\n1,cat\n2,{padded}\n").curriculum.labels == ["cat"]


@pytest.mark.parametrize(
    ("values", "options", "order"),
    [
        (["day10", "day2", "day1"], {"task": "t"}, [2, 1, 0]),
        (["1.5", "-1", "1.25"], {"task": "t"}, [1, 2, 0]),
        (["v1.10", "v1.9", "v1.9.1"], {"task": "t"}, [1, 2, 0]),
        (["1.10", "1.9", "1.11"], {"task": "t"}, [1, 0, 2]),
        (["02.01.2024", "01.02.2024", "31.12.2023"], {"task": "t"}, [2, 0, 1]),
        (["Monday", "Friday", "Monday"], {"task": "t"}, [0, 2, 1]),
        (["3", "-10", "-2.5"], {"time": "t", "shuffle": True}, [1, 2, 0]),
        (["2024-02-01", "2024-01-02T10:00+02:00", "2024-01-02 09:00"], {"time": "t"}, [1, 2, 0]),
        (["01/02/2024", "02/01/2024", "03/01/2023"], {"time": "t", "time_format": "%d/%m/%Y"}, [2, 1, 0]),
    ],
)
def test_a_task_or_time_column_orders_the_stream(tmp_path, values, options, order):
    content = "x,t,label\n" + "".join(f"{row},{value},a\n" for row, value in enumerate(values))
    assert rows_of(scenario_of(tmp_path, content, **options)) == [([row], "a") for row in order]


def test_a_row_sent_again_never_changes_sides(tmp_path):
    def held_out(content, **options):
        samples, rows = scenario_of(tmp_path, content, **{"holdout": None, **options}).held_out("test")
        return set(samples.read(rows)[:, 0].tolist())

    first = held_out(many("{},a", 1000))
    assert 160 < len(first) < 240
    again = "label,x\n" + "".join(f"b,{number}.0\n" for number in reversed(range(500, 1500)))
    assert {x for x in held_out(again, seed=5) if x < 1000} == {x for x in first if x >= 500}
    assert held_out(many("{},a", 1000), holdout=0.1) < first
    # Pinned, as a release that hashed otherwise would train on what earlier runs held out.
    assert sorted(first)[:5] == [4, 8, 9, 12, 15]


finite = st.floats(-(2.0**100), 2.0**100, width=32)
names = st.text(st.characters(categories=["L", "N", "P", "S"], max_codepoint=0x2FF), min_size=1, max_size=6)


@given(
    rows=st.lists(st.tuples(st.none() | finite, finite, names), min_size=1, max_size=8),
    delimiter=st.sampled_from(",;\t"),
    mark=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_is_written_is_read_back(tmp_path_factory, rows, delimiter, mark, encoding, quoting):
    rows = [(0.5, 0.5, "a"), *rows]
    cells = [["" if x is None else repr(x).replace(".", mark) for x in row[:2]] + [row[2]] for row in rows]
    csv.writer(text := io.StringIO(), delimiter=delimiter, quoting=quoting).writerows(
        [["x", "y", "label"], *cells]
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        scenario = scenario_of(tmp_path_factory.getbasetemp(), text.getvalue().encode(encoding))
    assert rows_of(scenario) == [([x, y], label) for x, y, label in rows]


@given(
    st.binary(max_size=40) | st.text('x,;\t"\n\r 1.e-', max_size=40).map(str.encode),
    st.booleans(),
    st.booleans(),
)
def test_any_bytes_are_read_or_refused_with_a_message(tmp_path_factory, content, header, skip_bad):
    with suppress(UserError), warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        scenario = scenario_of(
            tmp_path_factory.getbasetemp(), b"x,label\n" * header + content, skip_bad=skip_bad
        )
        assert all(label.strip() and not torch.isinf(x).any() for x, label in scenario.tasks[0])


@given(st.lists(st.text("0123456789.,-+e_ naif", max_size=7), min_size=1, max_size=3))
def test_the_fast_path_for_numbers_agrees_with_the_slow_one(cells):
    slow = np.array([_cells.to_number(cell, ".") for cell in cells], float)
    np.testing.assert_array_equal(_cells.to_numbers(cells, ".")[0], slow)
