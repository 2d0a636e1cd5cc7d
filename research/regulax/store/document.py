"""Versioned JSON documents."""

from pydantic import BaseModel, ConfigDict

FORMAT = 2


class Part(BaseModel):
    """A frozen, validated piece of a stored document."""

    # Strict JSON has no NaN, and the history of a diverged run does.
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="strings")


class Document(Part):
    """A whole file."""

    format: int = FORMAT
