"""Which kind of values each column holds, judged by its name and its first cells."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

from cl_lightning.data.intake import listed, warn
from cl_lightning.data.tables import _cells, _dates, _units
from cl_lightning.data.tables._file import TableFile

Column = dict[str, Any]
"""Plain data: its "name" and "kind", and for some kinds a "unit", an "order" or a "width"."""

DECLARATIONS = {"categorical": "category", "numeric": "number", "text": "text"}
"""The options with which a user gives columns a kind."""

_HEAD_CHUNKS = 2
_FEW, _SEVERAL, _MANY = 5, 10, 20  # distinct values
_SENTENCE_WORDS = 4
# The last words of columns' names.
_ID_NAME = re.compile("u?u?id|index|idx|row(id)?|key|no|nr|number")
_CONTACT_NAME = re.compile("(tele)?phone|tel|fax|e?mail")
_TEXT_NAME = re.compile(
    "((first|last|full|sur|user)?name|customer|client|patient|employee|person|author|owner|contact"
    "|address|note|comment|remark|description|message|text)s?"
)
_PHRASES = {
    "number": "numbers",
    "category": "categories",
    "date": "dates",
    "text": "free text",
    "vector": "vectors",
    "empty": "empty so far",
    "id": "not used",
}


def kind_of(column: Mapping[str, Any]) -> str:
    """The schemas of format 1 name no kinds."""
    return column.get("kind") or ("category" if "categories" in column else "number")


def describe_columns(columns: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    """The names of the columns, under a phrase such as "numbers" that says how they are read."""
    names: dict[str, dict[str, None]] = {phrase: {} for phrase in _PHRASES.values()}
    for column in columns:
        unit = f" (in {column['unit']})" if column.get("unit") else ""
        names[_PHRASES[kind_of(column)]][column["name"] + unit] = None
    return {phrase: list(found) for phrase, found in names.items() if found}


def first_cells(table: TableFile, places: Iterable[int]) -> dict[int, list[str]]:
    """The values in the first sound rows, by the place of their column, and further down if it has none."""
    found: dict[int, list[str]] = {place: [] for place in places}
    wanted = list(found)
    for number, chunk in enumerate(table.chunks(), 1):
        for place in wanted:
            cells = enumerate(chunk.columns[place])
            found[place] += [
                cell for row, cell in cells if row not in chunk.misshapen and not _cells.is_missing(cell)
            ]
        if number >= _HEAD_CHUNKS and not (wanted := [place for place in wanted if not found[place]]):
            break
    return found


def declared_kinds(table: TableFile, names: Mapping[str, Sequence[str]]) -> dict[int, str]:
    """The kinds that the user gave, by the place of the column. `names` has the keys of DECLARATIONS."""
    return {
        place: kind
        for key, kind in DECLARATIONS.items()
        for place in table.find_option(key, names.get(key, ()))
    }


def infer_kinds(table: TableFile, places: Sequence[int], declared: Mapping[int, str]) -> list[Column]:
    """A `Column` for each of `places`. Those that are left out, or that look doubtful, get a warning."""
    cells = first_cells(table, places)
    columns = [
        {"name": table.header[place], **_infer(table, table.header[place], cells[place], declared.get(place))}
        for place in places
    ]
    if all(column["kind"] in ("id", "empty") for column in columns):  # then the user must mean them
        for place, column in zip(places, columns, strict=True):
            if column["kind"] == "id":
                column["kind"] = "number" if all(map(_cells.is_number, cells[place])) else "text"
                warn(
                    f"The column {column['name']!r} of {table.path} looks like ids or file names, and is "
                    "learned as there is nothing else. To learn the images that it lists, give their folder."
                )
    if ids := [column["name"] for column in columns if column["kind"] == "id"]:
        warn(
            f"These columns of {table.path} look like ids or row numbers, and are not used: "
            f"{listed(ids, 10)}."
            + table.advice(" To use one, list it in {categorical}, {numeric} or {text}.")
        )
    counters = [
        column["name"]
        for place, column in zip(places, columns, strict=True)
        if column["kind"] == "number" and place not in declared and _counts_rows(cells[place])
    ]
    if counters and len(columns) > 1:
        warn(
            f"The column {counters[0]!r} of {table.path} counts the rows, and is learned as a number. If it "
            f"is an id, leave it out{table.advice(' with {ignore}')}."
        )
    return columns


def _infer(table: TableFile, name: str, cells: Sequence[str], declared: str | None) -> Column:
    """`cells` are those that are not missing."""
    if declared in ("category", "text"):
        return {"kind": declared, "declared": True}
    if not cells:
        return {"kind": declared or "empty"}
    if not declared and _are_contacts(name, cells):
        return {"kind": "id"}
    others = [cells[row] for row in _cells.to_numbers(cells, ".")[1] if not _cells.is_number(cells[row])]
    if not others:
        return {"kind": "id" if not declared and _is_id_number(table, name, cells) else "number"}
    if (unit := _common_unit(cells, others)) is not None:
        return {"kind": "number", "unit": unit}
    # Ticket numbers are often mostly digits. A few stray texts among numbers are mistakes, and are refused.
    are_codes = len(set(others)) >= _SEVERAL and 10 * len(others) >= len(cells)
    if declared or (2 * len(others) <= len(cells) and not are_codes):
        return {"kind": "number"}
    if 2 * sum(map(_dates.is_date, others)) >= len(cells):
        return {"kind": "date"}
    widths = Counter(len(vector) for vector in map(_cells.to_vector, others) if vector is not None)
    if widths and (commonest := widths.most_common(1)[0])[0] and commonest[1] >= 0.9 * len(cells):
        return {"kind": "vector", "width": commonest[0]}
    kind = "id" if isinstance(others[0], _cells.VectorCell) else _kind_of_text(name, cells)
    if 2 * len(measured := [cell for cell in others if _shows_unit(cell)]) >= len(cells):
        warn(
            f"The column {name!r} of {table.path} mixes units or holds other text beside them, such as "
            f"{listed(dict.fromkeys(measured), 3)}. To have it read as numbers, write them all in one unit."
        )
    return {"kind": kind}


def _common_unit(cells: Sequence[str], others: Sequence[str]) -> str | None:
    """The unit into which nearly all of the `others`, the cells that are no plain numbers, convert."""
    units = Counter(quantity.unit for quantity in map(_units.to_quantity, others) if quantity)
    if not units:
        return None
    unit = max(units, key=lambda unit: (unit != "", units[unit]))
    convertible = sum(count for other, count in units.items() if _units.factor(other, unit) is not None)
    # Beside 1.2k or 12%, a plain 950 is not in the same unit.
    plain = set(cells) - set(others) - {"0"}
    fits = not plain or unit == "" or _units.is_currency(unit)
    return unit if fits and convertible == units.total() >= 0.9 * len(others) else None


def _shows_unit(cell: str) -> bool:
    """Unlike 12B or 3rd, which are names."""
    quantity = _units.to_quantity(cell)
    return quantity is not None and not cell.strip().isalnum()


def _kind_of_text(name: str, cells: Sequence[str]) -> str:
    """Whether cells that are neither numbers nor dates are "category", "text" or "id"."""
    distinct = dict.fromkeys(cell.strip() for cell in cells)
    count, share, texts = len(distinct), len(distinct) / len(cells), list(islice(distinct, 1_000))
    words = sum(len(re.findall(r"[^\W\d_]{2,}", text)) for text in texts) / len(texts)

    def mostly(test: Callable[[str], bool]) -> bool:
        return 2 * sum(map(test, texts)) >= len(texts)

    if words < _SENTENCE_WORDS and mostly(_cells.has_contact):
        return "id"
    if (words >= _SENTENCE_WORDS and count > _MANY) or (words >= 3 and share > 0.8):
        return "text"
    if _TEXT_NAME.fullmatch(_last_word(name)) and (count >= _SEVERAL or (words >= 2 and share > 0.8)):
        return "text"
    if _ID_NAME.fullmatch(_last_word(name)) and share == 1 and count > 2:
        return "id"
    few_repeats = count >= _MANY and share > 0.5
    short_phrases = count >= _FEW and share > 0.9 and words >= 1.5
    if not (few_repeats or short_phrases):
        return "category"
    are_phrases = words >= 2 and mostly(lambda text: " " in text)
    return "id" if mostly(lambda text: any(map(str.isdigit, text))) and not are_phrases else "text"


def _last_word(name: str) -> str:
    """Of customer_id, PassengerId and "Sample Number" alike."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)
    return words[-1].lower() if words else ""


def _are_contacts(name: str, cells: Sequence[str]) -> bool:
    """A column named phone may also hold yes and no, makes of phones, or counts of calls."""
    if not _CONTACT_NAME.fullmatch(_last_word(name)):
        return False
    return len({cell for cell in cells if "@" in cell or sum(map(str.isdigit, cell)) >= 7}) >= _FEW


def _is_id_number(table: TableFile, name: str, cells: Sequence[str]) -> bool:
    if not table.has_header:
        return _counts_rows(cells)
    if name != "#" and not name.startswith("Unnamed: ") and not _ID_NAME.fullmatch(_last_word(name)):
        return False
    numbers = _whole_numbers(cells)
    if len(numbers) < 3:
        return False
    steps = sum(later - earlier == 1 for earlier, later in pairwise(numbers))
    # Few measurements are whole and all distinct, but a name such as "UV index" is weaker evidence than "id".
    enough = len(numbers) >= _MANY or _last_word(name).endswith("id")
    return steps >= 0.8 * (len(numbers) - 1) or (enough and len(set(numbers)) >= 0.95 * len(numbers))


def _counts_rows(cells: Sequence[str]) -> bool:
    """Whether they are the numbers from 0 or 1 on, in any order."""
    numbers = sorted(_whole_numbers(cells)) if len(cells) >= _MANY and len(set(cells)) == len(cells) else []
    return bool(numbers) and numbers[0] in (0, 1) and numbers[-1] - numbers[0] == len(numbers) - 1


def _whole_numbers(cells: Sequence[str]) -> list[int]:
    """Empty unless all are."""
    texts = [_cells.without_zero_fraction(cell.strip()) for cell in cells]
    return list(map(int, texts)) if all(text.isdecimal() and len(text) < 100 for text in texts) else []
