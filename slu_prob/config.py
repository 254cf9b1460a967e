"""Pipeline configuration from a TOML file, in which each table holds one estimator's arguments."""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ConfigDict, TypeAdapter, ValidationError
from sklearn.base import clone

from slu_prob.data import DataError, Record
from slu_prob.data.files import StrPath, read_lines
from slu_prob.data.settings import SettingsFile
from slu_prob.data.validation import format_first_error, format_suggestion
from slu_prob.models import (
    ExclusionFinder,
    FacetInterpreter,
    HMMTagger,
    HypothesisWeigher,
    IntentClassifier,
    KneserNeyLM,
    PitmanYorLM,
    Prompter,
    SentenceEncoder,
    TopicTagger,
    ValueResolver,
)
from slu_prob.models.base import Model
from slu_prob.models.routing import create_default_tagger
from slu_prob.models.taggers import TAGGERS
from slu_prob.pipeline import Pipeline

_COLUMN_KEYS = ("database", "table", "column")
_TAGGERS: dict[str, type[Model]] = {**TAGGERS, "topics": TopicTagger}
# The tables whose `kind` key selects the estimator class.
_KINDS: dict[str, Mapping[str, type[Model]]] = {
    "tagger": _TAGGERS,
    "template": TAGGERS,
    "language_model": {"kneser_ney": KneserNeyLM, "pitman_yor": PitmanYorLM},
}


class _ConfigContext(NamedTuple):
    """The base directory of relative paths, and defaults for optional estimators' tables."""

    base_directory: Path
    optional_models: Mapping[str, Model]


class _KeyPathError(DataError):
    """An error that accumulates the path of TOML keys as it propagates."""

    def __init__(self, cause: object, keys: tuple[str, ...]) -> None:
        super().__init__(str(cause))
        self.keys = keys


@contextmanager
def _prepend_error_key(key: str) -> Iterator[None]:
    try:
        yield
    except DataError as error:
        inner_keys = error.keys if isinstance(error, _KeyPathError) else ()
        raise _KeyPathError(error, (key, *inner_keys)) from None


def configure_pipeline(
    path: StrPath | None,
    tagger: str | None = None,
    seed: int | None = None,
    bayesian: bool = False,
    records: Iterable[Record] = (),
) -> Pipeline:
    """Build an unfitted pipeline from a config file.

    Parameters
    ----------
    path : str, path-like or None
        The TOML file. If None, only the defaults and the other arguments apply.
    tagger : str, optional
        A key of ``TAGGERS``, or "topics". Overrides the file.
    seed : int, optional
        The pipeline's ``random_state``. Overrides the file.
    bayesian : bool
        Whether to apply the file to `Pipeline.bayesian` instead of the default pipeline.
    records : iterable of Record
        The training records, which determine the default tagger.

    Returns
    -------
    Pipeline
    """
    if bayesian and tagger not in (None, "hmm"):
        raise DataError(f"`tagger` is {tagger!r}, but the Bayesian pipeline's tagger is hmm")
    default = HMMTagger() if bayesian else create_default_tagger(records)
    if bayesian:
        pipeline = Pipeline.bayesian()
    else:
        interpreter = FacetInterpreter(**FacetInterpreter.default_templates())
        pipeline = Pipeline(tagger=clone(default), interpreter=interpreter)
    pipeline.set_params(
        intent_classifier=IntentClassifier(),
        values=ValueResolver(),
        exclusions=ExclusionFinder(),
        prompter=Prompter(),
        weigher=HypothesisWeigher(),
    )
    if tagger is not None:
        pipeline.tagger = _select_estimator(pipeline.tagger, tagger, _TAGGERS, "tagger")
    if path is not None:
        file = SettingsFile(path)
        if tagger is not None and isinstance(file.table.get("tagger"), dict):
            file.table["tagger"]["kind"] = tagger
        optional_models = {
            "tagger": default,
            "template": default,
            "classifier": IntentClassifier(),
            "encoder": SentenceEncoder(),
        }
        try:
            _apply_table(
                file.table, pipeline, "", _ConfigContext(Path(path).parent, optional_models)
            )
        except _KeyPathError as error:
            raise file.make_error(error.keys, error) from None
    if seed is not None:
        pipeline.random_state = seed
    return pipeline


def _apply_table(table: dict[str, Any], model: Model, prefix: str, context: _ConfigContext) -> None:
    for key, value in table.items():
        with _prepend_error_key(key):
            setattr(model, key, _resolve_setting(model, key, value, prefix, context))


def _resolve_setting(
    model: Model, key: str, value: Any, prefix: str, context: _ConfigContext
) -> Any:
    """Validate the file's ``value`` and convert it to the argument ``key`` of ``model``."""
    parameters = inspect.signature(type(model)).parameters
    name = prefix + key
    if key not in parameters:
        kinds = _KINDS.get(prefix[:-1].rpartition(".")[2], {})
        matching_kinds = [
            kind for kind, item in kinds.items() if key in inspect.signature(item).parameters
        ]
        if matching_kinds:
            raise DataError(
                f"{name!r} is for {prefix}kind = {' or '.join(map(repr, matching_kinds))}"
            )
        valid_keys = dict.fromkeys([*parameters, *["kind"] * bool(kinds)])
        raise DataError(f"unknown key {name!r}; {format_suggestion(key, valid_keys)}")
    if prefix and key == "random_state":
        raise DataError(
            f"{name!r} cannot be set: all stages share one seed, so set random_state"
            " at the top of the file"
        )
    current = getattr(model, key)
    if isinstance(current, Model) or key in context.optional_models:
        return _configure_template(
            current or clone(context.optional_models[key]), value, name, context
        )
    if key == "dictionaries":
        dictionaries = {}
        for item, source in _validate_value(value, dict[str, Any], name).items():
            with _prepend_error_key(item):
                dictionaries[item] = _load_dictionary(
                    source, f"{name}.{item}", context.base_directory
                )
        return dictionaries
    if isinstance(model, SentenceEncoder) and key == "model":
        local_path = context.base_directory / _validate_value(value, str, name)
        return str(local_path.resolve()) if local_path.is_dir() else value
    return _validate_value(value, parameters[key].annotation, name)


def _configure_template(current: Model, table: Any, name: str, context: _ConfigContext) -> Model:
    """Apply ``table`` to ``current``, or to the estimator that the table's ``kind`` selects."""
    if not isinstance(table, dict):
        raise DataError(f"{name!r} must be a table, as in [{name}]")
    if (kinds := _KINDS.get(name.rpartition(".")[2])) and "kind" in table:
        with _prepend_error_key("kind"):
            current = _select_estimator(current, table.pop("kind"), kinds, f"{name}.kind")
    _apply_table(table, current, f"{name}.", context)
    return current


def _select_estimator(
    current: Any, kind: object, kinds: Mapping[str, type[Model]], name: str
) -> Any:
    """Return ``current``, with its settings, if it is of that ``kind``, or else a new estimator."""
    if not isinstance(kind, str) or kind not in kinds:
        raise DataError(f"unknown {name} {kind!r}; {format_suggestion(kind, kinds)}")
    return current if type(current) is kinds[kind] else kinds[kind]()


def _validate_value(value: Any, annotation: Any, key: str) -> Any:
    config = ConfigDict(arbitrary_types_allowed=True)
    # Neither "3" nor true is a number, but a TOML array is accepted as a tuple.
    strict = not isinstance(value, list | dict)
    try:
        return TypeAdapter(annotation, config=config).validate_python(value, strict=strict)
    except ValidationError as error:
        raise DataError(format_first_error(error, key)) from error


def _load_dictionary(source: Any, key: str, base_directory: Path) -> list[str]:
    """Read a dictionary's phrases eagerly, so that no model stores a path or a password."""
    if isinstance(source, str):
        return [line.text for line in read_lines(base_directory / source, "utf-8-sig")]
    if not isinstance(source, dict):
        return list(_validate_value(source, list[str], key))
    if set(source) != set(_COLUMN_KEYS) or not all(isinstance(v, str) for v in source.values()):
        raise DataError(f"{key!r} must have the keys {', '.join(_COLUMN_KEYS)}, each a string")
    from slu_prob.query import Catalogue, TableMapping

    database, table, column = map(source.__getitem__, _COLUMN_KEYS)
    mapping = TableMapping(table=table, columns=(column,), limit=0)
    with Catalogue(
        database if "://" in database else base_directory / database, mapping
    ) as catalogue:
        cells = [cell for row in catalogue.rows(catalogue.query({})) for cell in row.values()]
    items = (item for cell in cells for item in (cell if isinstance(cell, list) else [cell]))
    return sorted({str(item) for item in items if item is not None})
