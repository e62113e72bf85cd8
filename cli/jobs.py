"""Working on each file in a process of its own, so that a crash or a hang in native code costs only that file."""

import gc
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from ..checks import limits
from ..checks.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


def run_each(
    work: Callable[[Item], Result], items: Sequence[Item], jobs: int | None, seconds: float = limits.SECONDS_PER_FILE
) -> list[Result | InputError]:
    """The result for each item, or why there is none. `work`, the items and the results must be picklable."""
    results: list[Result | InputError] = []
    with _progress(len(items)) as advance:
        for result in _results(partial(_guarded, work), items, jobs, seconds):
            results.append(result)
            advance()
    return results


def _results(
    work: Callable[[Item], Result | InputError], items: Sequence[Item], jobs: int | None, seconds: float
) -> Iterator[Result | InputError]:
    if jobs == 0 or not items:
        yield from map(work, items)
        return
    from pebble import CONSTS, ProcessExpired, ProcessPool

    CONSTS.sleep_unit = 0.01  # how long the pool takes to notice that it can stop
    pool = ProcessPool(min(jobs or _cores(), len(items)), initializer=_start_worker)
    if threading.current_thread() is threading.main_thread():
        _leave_on_sigterm()
    try:
        for future in [pool.schedule(work, [item], timeout=seconds) for item in items]:
            try:
                yield future.result()
            except TimeoutError:
                yield InputError(f"gave up after the limit of {seconds:g} seconds for one file")
            except ProcessExpired as death:
                yield InputError(
                    f"onnx or onnxruntime crashed on this file, or ran out of memory (exit {death.exitcode})"
                )
    finally:
        pool.stop()
        pool.join()


def _guarded(work: Callable[[Item], Result], item: Item) -> Result | InputError:
    gc.collect(1)  # Frees the previous file's graph, whose nodes and values refer to each other, with its weights.
    try:
        return work(item)
    except InputError as error:
        return error
    except MemoryError:
        return InputError("ran out of memory")
    except Exception as error:
        if os.environ.get("MLCHECK_DEBUG"):
            raise
        return InputError(
            f"mlcheck cannot make sense of this file ({type(error).__name__}: {error}). "
            "If it is valid, this is a bug: set MLCHECK_DEBUG=1 for a traceback"
        )


def _leave_on_sigterm() -> None:
    """Leaving by an exception stops the workers, and lets a write that is under way remove its partial file."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))


def _start_worker() -> None:
    _leave_on_sigterm()
    # A graph is many small objects that live until the file is done: looking for garbage among them is wasted time.
    gc.set_threshold(500_000)
    # Graph work is single-threaded, and numpy's idle BLAS threads spin for a while after they start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def _cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 60)  # Windows waits on at most 61 handles


@contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    if total < 2 or not sys.stderr.isatty():
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    # No refresh thread: workers are forked while the bar is shown.
    columns = BarColumn(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task = bar.add_task("", total=total)
        bar.refresh()
        yield lambda: bar.update(task, advance=1, refresh=True)
