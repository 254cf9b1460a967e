"""Saving and loading with the registry of all stored types: the models and the pipeline."""

from typing import Any

from slu_prob.data.files import StrPath
from slu_prob.models.base import Model
from slu_prob.pipeline.model import REGISTRY, Pipeline
from slu_prob.storage import ModelFileError, read_model, write_model


def save(model: Model, path: StrPath) -> None:
    """Save a model or pipeline, fitted or not, in the current file format.

    Parameters
    ----------
    model : Model
        One of this package's estimators.
    path : str or path-like
        Output file. On failure, its previous content is unchanged.

    Raises
    ------
    ModelFileError
        If ``model`` contains a class, an attribute or a value that the format cannot represent.
    """
    write_model(model, path, REGISTRY)


def load(path: StrPath) -> Any:
    """Load a model or pipeline that was saved in the current file format or an earlier one.

    Parameters
    ----------
    path : str or path-like
        Model file written by `save`.

    Returns
    -------
    Model
        The stored estimator.

    Raises
    ------
    ModelFileError
        If ``path`` is missing or corrupt, or has a format, type or key unknown to this version.
    """
    return read_model(path, REGISTRY)


def load_pipeline(path: StrPath) -> Pipeline:
    """Load a model file that must contain a pipeline.

    Parameters
    ----------
    path : str or path-like
        Model file written by `save`.

    Returns
    -------
    Pipeline
        The stored pipeline.

    Raises
    ------
    ModelFileError
        If `load` fails, or the file contains another type of model.
    """
    model = load(path)
    if not isinstance(model, Pipeline):
        raise ModelFileError(f"{path}: contains a {type(model).__name__}, not a Pipeline")
    return model
