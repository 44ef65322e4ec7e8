"""Parsing tables: files into cells, and cells into typed values. Nothing here is fitted to the data."""

# ruff: noqa: F401
# These names are for this package alone, so there is no __all__ to promise them.
from cl_lightning.data.tables._dates import PERIODS, date_features
from cl_lightning.data.tables._formats import TABLE_SUFFIXES
from cl_lightning.data.tables._frames import Table, infer_columns, load_table, parse_columns
from cl_lightning.data.tables._kinds import describe_columns
from cl_lightning.data.tables._text import detect_encoding
