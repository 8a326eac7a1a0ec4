"""Reading audio in threads, ahead of its use."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Read = TypeVar("Read")

MOST_THREADS = 8


def read_ahead(
    read: Callable[[Item], Read], items: Iterable[Item], threads: int
) -> Iterator[Future[Read]]:
    """A future of `read(item)` for each item, in order. Two a thread are held at a time.

    Decoding, resampling and FFTs release the GIL. Worker processes would import the user's
    script again under spawn and forkserver, and fail unless it guards its main code.
    """
    threads = min(threads, MOST_THREADS)
    waiting: deque[Future[Read]] = deque()
    with ThreadPoolExecutor(threads) as workers:
        for item in items:
            waiting.append(workers.submit(read, item))
            if len(waiting) == 2 * threads:
                yield waiting.popleft()
        yield from waiting
