"""The error that every step of saving and loading raises."""

from slu_prob.data import SluProbError


class ModelFileError(SluProbError):
    """An error raised when a model cannot be saved, or a file cannot be loaded as a model."""
