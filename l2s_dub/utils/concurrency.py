"""Thread-based concurrency in bounded memory. FFmpeg, LiteRT, OpenCV and torch all release the GIL."""

import os
import threading
from collections.abc import Callable, Generator, Hashable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice, repeat


def count_cores() -> int:
    """Return the number of CPUs that this process may use."""
    return os.process_cpu_count() or 1


def start_preload(load: Callable[[], object], is_daemon: bool = False) -> None:
    """Call `load` on a new thread, to fill a cache early. Errors are ignored: the first real use raises them again."""

    def load_without_traceback() -> None:
        with suppress(Exception):
            load()

    with suppress(RuntimeError):  # no thread can be started
        threading.Thread(target=load_without_traceback, daemon=is_daemon).start()


def map_in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], thread_count: int, buffer_size: int
) -> Generator[R]:
    """Yield `function(item)` for each of `items`, in order, computed on `thread_count` threads.

    `items` is consumed on the calling thread, at most `buffer_size` (at least 1) beyond the yielded result. Closing
    the generator cancels the queued calls, and waits for the running ones.
    """
    executor = ThreadPoolExecutor(thread_count)
    try:
        yield from executor.map(function, items, buffersize=max(1, buffer_size))
    finally:
        executor.shutdown(cancel_futures=True)


def prefetch_items[T](items: Generator[T], buffer_size: int) -> Generator[T]:
    """Run the generator `items` on a background thread, up to `buffer_size` items in advance of the consumer.

    Closing the result closes `items`.
    """

    def take_next_item(generator: Generator[T]) -> list[T]:
        return list(islice(generator, 1))  # empty at the end, because a future cannot propagate StopIteration

    with closing(items), closing(map_in_threads(take_next_item, repeat(items), 1, buffer_size)) as results:
        for result in results:
            if not result:
                return
            yield result.pop()


class DynamicBatcher[T, R]:
    """Combines concurrent single-item calls into calls of `process_batch`, one batch at a time.

    Items that arrive during a batch form the next one, so no call waits for a batch to fill. A batch has at most
    `max_batch_size` items, all with the same `get_batch_key(item)`.
    """

    def __init__(
        self,
        process_batch: Callable[[list[T]], list[R]],
        get_batch_key: Callable[[T], Hashable],
        max_batch_size: int,
    ) -> None:
        self._process_batch = process_batch
        self._get_batch_key = get_batch_key
        self._max_batch_size = max_batch_size
        self._pending_items: dict[Future[R], T] = {}
        self._batch_lock = threading.Lock()

    def __call__(self, item: T) -> R:
        """Return the result for `item`, or raise the exception of its batch."""
        future = Future[R]()
        self._pending_items[future] = item
        with self._batch_lock:
            if not future.done():  # another thread's batch may have included it
                self._run_batch(self._pop_batch(future))
        return future.result()

    def _pop_batch(self, first_future: Future[R]) -> dict[Future[R], T]:
        batch = {first_future: self._pending_items.pop(first_future)}
        batch_key = self._get_batch_key(batch[first_future])
        for future, item in self._pending_items.copy().items():  # other threads insert without the lock
            if len(batch) < self._max_batch_size and self._get_batch_key(item) == batch_key:
                batch[future] = self._pending_items.pop(future)
        return batch

    def _run_batch(self, batch: dict[Future[R], T]) -> None:
        try:
            results = dict(zip(batch, self._process_batch(list(batch.values())), strict=True))
        except BaseException as error:
            for future in batch:
                future.set_exception(error)
        else:
            for future, result in results.items():
                future.set_result(result)
