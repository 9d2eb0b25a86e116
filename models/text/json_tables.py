"""JSON as a table: objects, one a line or in a list."""

import json

from ..errors import InputError
from .columns import LABEL_NAMES, TEXT_NAMES, Column, Table, is_name, plain_name
from .files import COLOUR_CODE

ADVICE = 'Give objects such as {"text": "fine"}, one a line or in a list (from pandas, with orient="records").'


def json_table(content: str, given: list[Column]) -> Table:
    """Unless there is one a line, an object's place stands in for its line."""
    try:
        whole = json.loads(content)
        records = dict(enumerate(whole if isinstance(whole, list) else [whole], 1))
    except (ValueError, RecursionError) as error:
        if content.lstrip().startswith("["):
            raise InputError(f"it is not a JSON list of objects ({error}).") from None
        records = {at: _json_object(line, at) for at, line in enumerate(content.split("\n"), 1) if line.strip()}
    if not all(isinstance(record, dict) for record in records.values()) or not any(records.values()):
        raise InputError(f"it is not a JSON list of objects. {ADVICE}")
    keys = {key: plain_name(key) for record in records.values() for key in record}
    wanted = {plain_name(column) for column in given if is_name(column)} | TEXT_NAMES | LABEL_NAMES
    for key in [key for key in keys if keys[key] in wanted] or keys:  # other keys may hold anything
        if nested := [number for number, record in records.items() if isinstance(record.get(key), list | dict)]:
            raise InputError(f"{key!r} of example {nested[0]} is a list or an object, not a string. {ADVICE}")
    columns = [[_cell(record.get(key)) for record in records.values()] for key in keys]
    return Table(list(keys.values()), list(records), columns)


def _json_object(line: str, number: int) -> dict[str, object]:
    try:
        return dict(json.loads(line).items())
    except (ValueError, AttributeError, RecursionError):
        raise InputError(f"line {number} is not one whole JSON object. Give one object a line.") from None


def _cell(value: object) -> str:
    is_plain = isinstance(value, str | int | float) and value == value  # not null, NaN, a list or an object
    return " ".join(COLOUR_CODE.sub("", str(value)).replace("\0", "").split()) if is_plain else ""
