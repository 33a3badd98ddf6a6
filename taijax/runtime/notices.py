"""What taijax says on standard error, under Taichi's log levels."""

import sys

from taijax.runtime.options import LOG_LEVELS, one_of

_threshold = "info"


def set_logging_level(level: str) -> None:
    global _threshold
    _threshold = one_of("the log level", level, LOG_LEVELS)


def is_logging_effective(level: str) -> bool:
    return LOG_LEVELS.index(one_of("the log level", level, LOG_LEVELS)) >= LOG_LEVELS.index(_threshold)


def warn(message: str) -> None:
    if is_logging_effective("warn"):
        print(f"[taijax] {message}", file=sys.stderr)
