"""The errors that only a server raises."""

from mnemolog.streams.errors import InvalidInput, MnemologError, Unavailable


class Unauthorized(MnemologError):
    """The API key is missing, unknown or revoked."""


class Forbidden(MnemologError):
    """The caller may not do this. Nothing was changed."""


class TooLarge(InvalidInput):
    """The request's body is over the server's limit."""


class TooFrequent(Unavailable):
    """The caller is over the server's rate limit. Nothing was changed."""
