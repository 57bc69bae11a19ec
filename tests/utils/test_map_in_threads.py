"""Thread maps overlap with their consumer, within a bounded buffer, and stop when they are closed."""

import threading
from contextlib import closing
from itertools import count

import pytest

from l2s_dub.utils.concurrency import map_in_threads, prefetch_items

TIMEOUT_S = 60


def test_map_runs_calls_concurrently():
    barrier = threading.Barrier(3, timeout=TIMEOUT_S)
    assert sorted(map_in_threads(lambda _: barrier.wait(), range(3), thread_count=3, buffer_size=2)) == [0, 1, 2]


def test_map_consumes_at_most_buffer_size_extra_items():
    items = count()
    with closing(map_in_threads(abs, items, thread_count=2, buffer_size=4)) as results:
        assert next(results) == 0
    assert next(items) == 5


def test_map_accepts_no_items_and_a_buffer_size_of_zero():
    assert list(map_in_threads(abs, [], thread_count=2, buffer_size=0)) == []


def test_prefetch_runs_while_the_consumer_is_idle():
    has_reached_end = threading.Event()

    def generate_items():
        yield from (1, 2)
        has_reached_end.set()

    with closing(prefetch_items(generate_items(), buffer_size=2)) as items:
        assert next(items) == 1
        assert has_reached_end.wait(TIMEOUT_S)


def test_prefetch_yields_every_item_before_an_exception():
    def generate_items():
        yield from (0, None)
        raise ValueError("corrupt packet")

    items = prefetch_items(generate_items(), buffer_size=4)
    assert [next(items), next(items)] == [0, None]
    with pytest.raises(ValueError, match="corrupt packet"):
        next(items)
