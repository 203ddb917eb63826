"""Errors as a program written for MLlib catches them."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.errors import IllegalArgumentException

from sparkw2v.errors import InputError


class ArgumentError(IllegalArgumentException, InputError):
    """Takes the message alone."""


@contextmanager
def as_mllib_raises() -> Iterator[None]:
    """Also a decorator."""
    try:
        yield
    except InputError as error:
        raise ArgumentError(str(error)).with_traceback(error.__traceback__) from None
