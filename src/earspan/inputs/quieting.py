"""Keeping another library's messages off the terminal for a while."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def quieted(*loggers: logging.Logger, below: int = logging.WARNING) -> Iterator[None]:
    """Drop these loggers' messages under the level `below`, then put their levels back."""
    with ExitStack() as restore:
        for logger in loggers:
            restore.callback(logger.setLevel, logger.level)
            logger.setLevel(max(below, logger.level))
        yield
