"""JSON as a table: objects, one a line or in a list, or one object of columns."""

import json
from typing import Any

from ..errors import InputError
from .columns import LABEL_NAMES, NESTED, TEXT_NAMES, Table, plain_name


def json_table(content: str) -> Table:
    """Unless there is one a line, an object's place stands in for its line."""
    try:
        whole = json.loads(content)
    except (ValueError, RecursionError) as error:
        if content.lstrip().startswith("["):
            raise InputError(f"it is not a JSON list of objects ({error}).") from None
        records = {at: _json_object(line, at) for at, line in enumerate(content.split("\n"), 1) if line.strip()}
    else:
        records = dict(enumerate(_json_records(whole), 1))
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    if not names:
        raise InputError("the JSON is empty.")
    columns = [[_json_cell(record.get(name)) for record in records.values()] for name in names]
    return Table(names, list(records), columns)


def _json_records(whole: Any) -> list[dict[str, Any]]:
    if isinstance(whole, dict) and all(isinstance(column, list | dict) for column in whole.values()):
        columns = {name: dict(enumerate(cells)) if isinstance(cells, list) else cells for name, cells in whole.items()}
        rows = dict.fromkeys(row for column in columns.values() for row in column)
        # pandas writes a column as {"0": …, "1": …}. If the inner keys are names, each inner object is a row instead.
        named = any(plain_name(name) in TEXT_NAMES | LABEL_NAMES for name in whole)
        if not named and not all(str(row).isdecimal() for row in rows):
            return [{str(name): cell for name, cell in row.items()} for row in columns.values()]
        return [{name: column.get(row) for name, column in columns.items()} for row in rows]
    records = whole if isinstance(whole, list) else [whole]
    if not all(isinstance(record, dict) for record in records):
        raise InputError('it is not a JSON list of objects, such as [{"text": "a fine film"}].')
    return records


def _json_object(line: str, number: int) -> dict[str, Any]:
    try:
        return dict(json.loads(line).items())
    except (ValueError, AttributeError, RecursionError):
        raise InputError(f"line {number} is not one whole JSON object. Give one object a line.") from None


def _json_cell(value: Any) -> str:
    if isinstance(value, list | dict):
        return NESTED
    missing = value is None or value != value  # null or NaN
    return "" if missing else " ".join(str(value).replace(NESTED, "").split())
