"""Running a single FFmpeg filter in this process, with PyAV."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, Literal

import av
from av.filter import Graph


def apply_filter(
    frames: Iterable[Any],
    source_filter: Literal["buffer", "abuffer"],
    frame_format: str,
    filter_name: str,
    filter_arguments: str | None = None,
) -> Iterator[Any]:
    """Yield the frames that the filter `filter_name`, configured with `filter_arguments`, outputs for `frames`.

    `source_filter` is "buffer" for video or "abuffer" for audio, and `frame_format` is its argument string.
    """
    graph = Graph()
    graph.link_nodes(
        graph.add(source_filter, frame_format),
        graph.add(filter_name, filter_arguments),
        graph.add(f"{source_filter}sink"),
    )
    graph.configure()
    for frame in chain(frames, [None]):  # None flushes the graph
        graph.push(frame)
        with suppress(av.error.BlockingIOError, av.error.EOFError):
            while True:
                yield graph.pull()
