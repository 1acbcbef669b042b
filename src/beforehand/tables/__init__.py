"""Observations in, a validated table out. The functions load pandas only when first named."""

from typing import TYPE_CHECKING

from beforehand.lazy import lazy_names
from beforehand.tables.table import Flow, Table

if TYPE_CHECKING:
    from beforehand.tables.exclusions import prepare, prepare_together
    from beforehand.tables.expressions import evaluate
    from beforehand.tables.importing import raw_columns, read, read_sources
    from beforehand.tables.readers.formats import is_data_file
    from beforehand.tables.storage import combine, load, load_together, write
    from beforehand.tables.validation import validate
else:
    __getattr__ = lazy_names(
        __name__,
        combine="storage",
        evaluate="expressions",
        is_data_file="readers.formats",
        load="storage",
        load_together="storage",
        prepare="exclusions",
        prepare_together="exclusions",
        raw_columns="importing",
        read="importing",
        read_sources="importing",
        validate="validation",
        write="storage",
    )

__all__ = [
    "Flow",
    "Table",
    "combine",
    "evaluate",
    "is_data_file",
    "load",
    "load_together",
    "prepare",
    "prepare_together",
    "raw_columns",
    "read",
    "read_sources",
    "validate",
    "write",
]
