"""Settings that map facets and slot types to database columns."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from slu_prob.data.files import StrPath
from slu_prob.data.settings import SettingsFile
from slu_prob.data.validation import format_first_error, format_suggestion

type Match = Literal["equal", "contains", "list", "words", "year"]
type _Spellings = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(min_length=1),
]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Join(_Settings):
    """One step of a join path.

    Parameters
    ----------
    table : str
        Table to join.
    column : str
        Column of ``table`` that must equal ``references``.
    references : str
        Column of the previous table in the path.
    """

    table: str
    column: str
    references: str


class Filter(_Settings):
    """The filter for one facet or slot type. A string is shorthand for its ``column``.

    Parameters
    ----------
    column : str
        Column to match, in the last joined table. If empty, it and ``join`` are inferred.
    match : {"equal", "contains", "list", "words", "year"} or None
        Match mode. None infers it from the column.
    separators : str
        Characters that separate the items of a delimited list.
    join : tuple of Join
        Join path from the main table. Requires ``column``.
    values : dict of str to (str or tuple of str)
        The database's spellings of each value.
    unit : str or None
        Unit of the column's numbers, such as "minutes" or "USD". None infers it from its name.
    """

    column: str = ""
    match: Match | None = None
    separators: Annotated[str, Field(min_length=1)] = ",|;"
    join: tuple[Join, ...] = ()
    values: dict[str, _Spellings] = {}
    unit: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_column_name(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_join(self) -> Self:
        if self.join and not self.column:
            raise ValueError("a join needs a column, in the last table joined")
        return self


class TableMapping(_Settings):
    """The table to query and its filters. Omitted settings are inferred from the database.

    Parameters
    ----------
    table : str or None
        Table or view, optionally as ``schema.table``. None selects the table with the most columns.
    facets, slots : dict of str to Filter
        Filters by facet and by slot type.
    ignore : tuple of str
        Facets and slot types that never filter rows.
    columns : tuple of str
        Columns to return. If empty, all are returned.
    order : tuple of str
        Sort columns, prefixed with "-" for descending order. NULL sorts last.
    limit : int
        Maximum number of rows, or 0 for no limit.
    """

    table: str | None = None
    facets: dict[str, Filter] = {}
    slots: dict[str, Filter] = {}
    ignore: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    order: tuple[str, ...] = ()
    limit: Annotated[int, Field(strict=True, ge=0, lt=2**31)] = 50

    @classmethod
    def from_toml(cls, path: StrPath) -> Self:
        """Read a mapping from a TOML file.

        Parameters
        ----------
        path : str or path-like
            The TOML file.

        Returns
        -------
        TableMapping
            The validated mapping. Unknown keys are an error.
        """
        file = SettingsFile(path)
        try:
            return cls.model_validate(file.table)
        except ValidationError as error:
            # Report unknown keys first, since a misspelt key also causes a missing-key error.
            unknown_keys = (
                detail["loc"] for detail in error.errors() if detail["type"] == "extra_forbidden"
            )
            if (keys := next(unknown_keys, None)) is None:
                raise file.make_error(error.errors()[0]["loc"], format_first_error(error)) from None
            by_depth: dict[int, type[_Settings]] = {1: cls, 3: Filter}
            known_fields = by_depth.get(len(keys), Join).model_fields
            cause = (
                f"unknown key {'.'.join(map(str, keys))!r};"
                f" {format_suggestion(keys[-1], known_fields)}"
            )
            raise file.make_error(keys, cause) from None
