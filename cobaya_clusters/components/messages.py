"""Report a user's mistake as Cobaya does: one logged line and no traceback."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from cobaya.log import LoggedError

from ..errors import InputError


class LoggedInputError(LoggedError, InputError):
    """Caught by programs that expect either."""


@contextmanager
def logged(log: logging.Logger) -> Iterator[None]:
    try:
        yield
    except LoggedError:
        raise
    except InputError as error:
        raise LoggedInputError(log, "%s", str(error)) from None
