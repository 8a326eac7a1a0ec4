"""The worker processes in which forests grow.

On macOS, torch and XGBoost each load a copy of OpenMP, and a process with both can crash. So on
every system XGBoost is imported only in workers, and they never import torch.

The workers are plain subprocesses. Those of `multiprocessing` would import the caller's script
again, and torch with it, and importing joblib changes the caller's environment.
"""

import logging
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import IO, Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from earspan.analyses.attention.forest import ForestSettings, Nodes
from earspan.errors import EarspanError

log = logging.getLogger(__name__)

JobT = TypeVar("JobT")
OutcomeT = TypeVar("OutcomeT")

MOST_WORKERS = 4  # each holds a copy of its examples, so further threads go inside the workers
GREETING = b"earspan grows forests with XGBoost "
# XGBoost imports scikit-learn where it can, which is slow and brings yet another OpenMP.
PROGRAM = """
import sys
sys.modules["sklearn"] = None
from earspan.analyses.attention.booster import serve
serve(threads=int(sys.argv[1]))
"""


class Grower:
    """One worker. It grows a forest, and answers for that forest until it grows the next."""

    def __init__(self, threads: int) -> None:
        self._printed = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", PROGRAM, str(threads)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._printed,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        self._calls = cast(IO[bytes], self._process.stdin)
        self._replies = cast(IO[bytes], self._process.stdout)

    def wait_until_ready(self) -> str:
        """Gives XGBoost's version, once the worker has loaded it."""
        for line in self._replies:  # Python's start-up files may have printed something first
            if line.startswith(GREETING):
                return line.removeprefix(GREETING).decode().strip()
        printed = self._last_words()
        if "OpenMP" in printed or "libomp" in printed:
            raise EarspanError(
                "Attention trees need XGBoost, which cannot load the OpenMP library. On macOS, "
                "install it with: brew install libomp. On Debian or Ubuntu: apt install libgomp1"
            ) from RuntimeError(printed)
        raise EarspanError(f"Attention trees need XGBoost, which did not start:\n{printed}")

    def grow(
        self, features: NDArray[Any], high: NDArray[np.bool_], settings: ForestSettings
    ) -> None:
        """Learn from features [cell, feature] whether a cell is high."""
        self._call("grow", features, high, settings)

    def predict(self, features: NDArray[Any]) -> NDArray[np.bool_]:
        """Whether each cell is high."""
        return self._call("predict", features)

    def nodes(self) -> Nodes:
        return self._call("nodes")

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill()
        self._process.wait()
        with suppress(OSError):  # a call may be half written
            self._calls.close()
        self._replies.close()
        self._printed.close()

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            pickle.dump((method, arguments), self._calls, pickle.HIGHEST_PROTOCOL)
            self._calls.flush()
            return pickle.load(self._replies)
        except (OSError, EOFError, pickle.UnpicklingError):
            printed = self._last_words() or "If memory ran out, use fewer cells."
            raise EarspanError(
                f"A process that grows forests ended with status {self._process.returncode}. "
                f"{printed}"
            ) from None

    def _last_words(self) -> str:
        """What a worker printed, once it has closed its end of a pipe."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=10)
        self._printed.seek(0)
        return self._printed.read().decode(errors="replace").strip()


class Growers:
    """Workers that take jobs as they fall idle. `start_growers` makes them."""

    def __init__(self, workers: list[Grower], threads: ThreadPoolExecutor) -> None:
        self._threads = threads
        self._idle: SimpleQueue[Grower] = SimpleQueue()
        for worker in workers:
            self.xgboost_version = worker.wait_until_ready()
            self._idle.put(worker)

    def map(
        self, work: Callable[[Grower, JobT], OutcomeT], jobs: Iterable[JobT]
    ) -> Iterator[OutcomeT]:
        """The outcome of `work` for each job, in order. Each job has a worker to itself."""

        def with_worker(job: JobT) -> OutcomeT:
            worker = self._idle.get()
            try:
                return work(worker, job)
            finally:
                self._idle.put(worker)

        return self._threads.map(with_worker, jobs)


@contextmanager
def start_growers(threads: int) -> Iterator[Growers]:
    """Workers that share this many threads, and that end with the block, however it ends."""
    count = min(threads, MOST_WORKERS)
    threads_each = threads // count
    log.info("Forests grow in %d processes of %d threads each.", count, threads_each)
    with ExitStack() as closing:
        workers = []
        for _ in range(count):
            workers.append(Grower(threads_each))
            closing.callback(workers[-1].close)
        executor = ThreadPoolExecutor(count)
        try:
            yield Growers(workers, executor)
        finally:
            for worker in workers:  # first, or an interrupt would wait for whole forests
                worker.kill()
            executor.shutdown(cancel_futures=True)
