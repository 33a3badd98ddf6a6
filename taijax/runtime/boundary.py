"""Where errors cross from taijax into the user's program."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from taijax.errors import TaichiError

F = TypeVar("F", bound=Callable[..., Any])


def user_facing(function: F) -> F:
    """A mistake in the user's program leaves this function with no traceback through our own code."""

    @functools.wraps(function)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except TaichiError as error:
            error.__traceback__, error.__suppress_context__ = None, True
            raise  # Unlike `raise error`, this does not add the current frame.

    return cast(F, guarded)
