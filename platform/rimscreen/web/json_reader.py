from typing import Any

from flask.json.provider import DefaultJSONProvider
from pydantic_core import from_json


class JsonReader(DefaultJSONProvider):
    def loads(self, s: str | bytes, **_: Any) -> Any:
        """Python's own reader has no limit to nesting, and so runs out of stack."""
        return from_json(s)
