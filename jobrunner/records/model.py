"""What every part of results.json has in common."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, WithJsonSchema

Number = Annotated[float, WithJsonSchema({"anyOf": [{"type": "number"}, {"enum": ["NaN", "Infinity", "-Infinity"]}]})]


class Model(BaseModel):
    model_config = ConfigDict(extra="allow", ser_json_inf_nan="strings", defer_build=True)


def omitted(default: Any) -> Any:
    """A field that is left out of the file while it has its default."""
    return Field(default, exclude_if=lambda value: value == default)
