"""Trying a request again while a store is busy or out of reach."""

import logging
import random
import time
from collections.abc import Callable
from typing import TypeVar

from cook.errors import CookError

T = TypeVar("T")

BUSY_SECONDS = 180.0  # How long to wait for a store that asks for patience, as S3 does while it scales up.
FAULT_SECONDS = 30.0  # For any other fault that may pass.
_FIRST_CONTACT_SECONDS = 3.0  # For a host that has never answered, whose name is probably wrong.
_LONGEST_PAUSE = 10.0


class RemoteError(CookError):
    """A store or server that cannot be reached, or that refuses a request."""


class Forbidden(RemoteError):
    """S3 also answers so for a missing file, if the account may not list its bucket."""


class Redirect(RemoteError):
    def __init__(self, message: str, location: str) -> None:
        super().__init__(message)
        self.location = location


class TransientError(RemoteError):
    """A failure that may pass. `status` is HTTP's, or None if there was no whole answer."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def error_for(message: str, status: int) -> RemoteError:
    may_pass = status in (408, 429, 500, 502, 503, 504)
    return TransientError(message, status) if may_pass else RemoteError(message)


class Retries:
    """Retries the requests to one store. Once one has run out of time, the others fail without waiting."""

    def __init__(self) -> None:
        self._has_answered = self._is_spent = self._has_said = False

    def __call__(self, request: Callable[[], T]) -> T:
        pause, first_failure = 0.1, None
        while True:
            try:
                result = request()
            except TransientError as error:
                first_failure = first_failure or time.monotonic()
                self._wait_or_raise(error, time.monotonic() - first_failure, pause)
                pause = min(2 * pause, _LONGEST_PAUSE)
            else:
                self._has_answered = True
                return result

    def _wait_or_raise(self, error: TransientError, waited: float, pause: float) -> None:
        patience = BUSY_SECONDS if error.status in (429, 503) else FAULT_SECONDS
        if not (self._has_answered or error.status):
            patience = min(patience, _FIRST_CONTACT_SECONDS)
        if self._is_spent or waited > patience:
            self._is_spent = True
            raise error
        if waited > _FIRST_CONTACT_SECONDS and not self._has_said:
            self._has_said = True
            logging.getLogger("cook").warning(f"{error}; trying again for up to {patience:.0f} s")
        time.sleep(pause * random.uniform(0.5, 1))
