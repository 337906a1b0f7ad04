"""The error that every parser raises."""


class FormatError(ValueError):
    """Bytes that are not what their format says. The message gives the position and the cause.

    Parsers see bytes, not files: the caller adds the file's name.
    """
