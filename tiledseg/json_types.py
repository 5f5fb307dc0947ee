"""Names for parsed JSON, whose form is known only to the code that reads it."""

from typing import Any, TypeAlias

Json: TypeAlias = Any
"""Any value that `json.loads` returns, or that `json.dumps` takes."""

Record: TypeAlias = dict[str, Json]
"""A JSON object."""
