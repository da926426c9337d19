from pydantic import BaseModel, ConfigDict

MAX_TEXT = 2000  # characters of a note or a reason


class Entry(BaseModel):
    """What a form and its API call both take. A misspelt `urgent` must not be dropped in silence."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True, allow_inf_nan=False)
