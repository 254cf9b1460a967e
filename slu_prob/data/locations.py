"""The source location of a record, for warnings about records from several lines or files."""

from pydantic import BaseModel


class LocatedModel(BaseModel):
    """A model whose location is not a field, so it is never compared, copied or serialised."""

    __slots__ = ("_location",)


def set_location[T](value: T, location: str | None) -> T:
    """Store `location`, such as `nlu.yml:12`, in `value` if it is a record, and return `value`."""
    if isinstance(value, LocatedModel):
        object.__setattr__(value, "_location", location)
    return value


def get_location(record: LocatedModel) -> str | None:
    return getattr(record, "_location", None)
