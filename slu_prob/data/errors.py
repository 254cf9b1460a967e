"""Exception types, whose messages are single lines intended for the user."""


class SluProbError(Exception):
    """Base class of the errors whose message states the cause and needs no traceback."""


class DataError(SluProbError, ValueError):
    """A `ValueError` for invalid input data, with the message `FILE:LINE: cause` for a file."""
