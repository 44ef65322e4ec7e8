"""The user's own table."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from cl_lightning.contract import InputSpec
from cl_lightning.data.intake import BadSamples, Intake
from cl_lightning.data.table import DECIMAL_MARKS, TableOptions, read_table
from cl_lightning.errors import UserError, check_choice
from cl_lightning.scenarios._own_data import OwnDataScenario


class TableScenario(OwnDataScenario):
    """The rows of a CSV, TSV or Parquet file. Every column that has no other role is a feature.

    A learner remembers the options of its earlier tables, and they apply where a later one leaves them open.

    Args:
        label: The column of labels; "label" by default.
        task: A column that names each row's task.
        time: A column by which the rows are ordered; they are then not shuffled.
        time_format: The form of the times, such as "%d/%m/%Y", unless they are numbers or ISO 8601.
        ignore: Columns to leave out.
        categorical: Columns whose values are categories although they look like numbers.
        decimal: The decimal mark: "point", "comma", or "auto" to tell it from the numbers.
        encoding: For text that is not UTF-8, Windows-1252, or UTF-16 with a byte-order mark.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        label: str | None = None,
        task: str | None = None,
        time: str | None = None,
        time_format: str | None = None,
        ignore: str | Sequence[str] = (),
        categorical: str | Sequence[str] = (),
        decimal: str = "auto",
        encoding: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(path, **options)
        self.label = _text(label)
        self._table = TableOptions(
            "label",
            _text(task),
            _text(time),
            _text(time_format),
            _names(ignore),
            _names(categorical),
            check_choice("decimal", decimal, DECIMAL_MARKS),
            _text(encoding),
            self.max_labels,
        )

    def read(self, bad: BadSamples) -> tuple[Intake, Intake | None]:
        earlier = table_schema_of(self.demand.inputs) if self.demand.inputs else {}
        options = replace(self._table, label=self.label or earlier.get("label", "label"))
        data = read_table(self.path, options, earlier, bad)
        if data.times is not None:
            self._options = replace(self._options, shuffle=False)
        if self.test is None:
            return data, None
        unordered: dict[str, Any] = {"task": None, "time": None}
        test = read_table(self.test, replace(options, **unordered), {**data.schema, **unordered}, bad)
        learned = {key: test.schema[key] for key in ("columns", "ignored")}
        return data, replace(test, schema={**data.schema, **learned})


def table_schema_of(inputs: InputSpec) -> Mapping[str, Any]:
    """The columns in which a learner takes a table, or a refusal."""
    if "columns" not in inputs.schema:
        raise UserError(
            f"The learner was trained on {'images' if inputs.is_image else 'inputs'} of shape "
            f"{list(inputs.shape)}, and cannot take a table. Give it data of the same kind, or start a new "
            "learner."
        )
    return inputs.schema


def _text(value: Any) -> str | None:
    return None if value is None else str(value)


def _names(value: Any) -> list[str]:
    return [str(name) for name in (value if isinstance(value, list | tuple) else [value]) if name is not None]
