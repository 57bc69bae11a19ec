"""Prefetching, ordered mapping and dynamic batching."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

from l2s_dub.utils.concurrency import DynamicBatcher, map_in_threads, prefetch_items


def test_prefetching_is_bounded_and_closes_its_source():
    events = []

    def generate_numbers():
        try:
            for number in range(1000):
                events.append(number)
                yield number
        finally:
            events.append("closed")

    numbers = prefetch_items(generate_numbers(), buffer_size=3)
    assert [next(numbers), next(numbers)] == [0, 1]
    numbers.close()
    assert len(events) <= 7
    assert events[-1] == "closed"


def test_mapping_preserves_order():
    assert list(map_in_threads(abs, range(-50, 0), 3, 4)) == list(range(50, 0, -1))


def test_pending_items_are_batched_by_key_and_an_exception_affects_only_its_batch():
    first_batch_started = threading.Event()
    all_items_pending = threading.Event()
    batch_sizes = []

    def process_batch(items):
        first_batch_started.set()
        all_items_pending.wait()
        batch_sizes.append(len(items))
        return [6 // (item % 3) + item for item in items]

    batcher = DynamicBatcher(process_batch, lambda item: item % 3, max_batch_size=3)
    later_items = (2, 5, 8, 11, 3, 6, 1)
    with ThreadPoolExecutor(8) as executor:
        futures = {10: executor.submit(batcher, 10)}
        first_batch_started.wait()
        futures |= {item: executor.submit(batcher, item) for item in later_items}
        while len(batcher._pending_items) < len(later_items):
            time.sleep(0.001)
        all_items_pending.set()
    assert sorted(batch_sizes) == [1, 1, 1, 2, 3]
    assert [futures[item].result() for item in (10, 2, 5, 8, 11, 1)] == [16, 5, 8, 11, 14, 7]
    assert all(isinstance(futures[item].exception(), ZeroDivisionError) for item in (3, 6))
