"""Parallel, resumable preparation of a corpus from media files."""

import multiprocessing
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from itertools import compress
from pathlib import Path

import cv2
import msgspec

from l2s_dub.errors import DubError
from l2s_dub.media.process import require_ffmpeg
from l2s_dub.models.config import CropStyle
from l2s_dub.training.data.corpus import (
    CORPUS_FORMAT_VERSION,
    MANIFEST_FILENAME,
    ClipMetadata,
    CorpusManifest,
    EncodedClip,
    read_clips,
    read_manifest,
    write_shard,
)
from l2s_dub.training.data.preprocessing import preprocess_clip
from l2s_dub.training.data.sources import ClipSource, find_sources
from l2s_dub.training.data.staleness import is_clip_stale
from l2s_dub.training.directories import require_empty_directory
from l2s_dub.utils.atomic_write import check_output_path, write_atomically
from l2s_dub.utils.concurrency import map_in_threads
from l2s_dub.utils.paths import resolve_path

MAX_SHARD_CLIPS = 200
TARGET_SHARD_BYTES = 14_000_000
MAX_WINDOWS_PROCESSES = 61  # the limit of ProcessPoolExecutor on Windows

type ClipCallback = Callable[[ClipMetadata, int, int], None]  # (metadata, completed count, total count)


class ShardWriter:
    """Buffers clips, and appends a shard to the corpus in `directory` whenever the buffer is full."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._clips: list[EncodedClip] = []

    def add_clip(self, clip: EncodedClip) -> None:
        """Buffer `clip`, and write a shard if the buffer is then full."""
        self._clips.append(clip)
        size_bytes = sum(buffered.size_bytes for buffered in self._clips)
        if len(self._clips) == MAX_SHARD_CLIPS or size_bytes > TARGET_SHARD_BYTES:
            self.flush()

    def flush(self) -> None:
        """Write the buffered clips, if any, as one shard."""
        clips = self._clips
        self._clips = []  # Cleared first, so that a failed write is not repeated during cleanup.
        if clips:
            write_shard(self._directory, clips)


def initialize_corpus(directory: Path, manifest: CorpusManifest) -> None:
    """Create a corpus with `manifest` in the empty `directory`, or check that an existing corpus matches it."""
    manifest_path = directory / MANIFEST_FILENAME
    if manifest_path.exists():
        stored_manifest = read_manifest(directory)
        if stored_manifest != manifest:
            cause = f"the corpus was created with --crop {stored_manifest.crop} --tracker {stored_manifest.tracker}"
            raise DubError(directory, cause, "Pass the same options, or choose another directory")
        return
    require_empty_directory(directory)
    with write_atomically(manifest_path) as temporary_path:
        temporary_path.write_bytes(msgspec.json.encode(manifest))


def create_process_pool(job_count: int) -> ProcessPoolExecutor:
    """Return a pool of up to `job_count` processes, each with one OpenCV thread."""
    process_count = min(job_count, MAX_WINDOWS_PROCESSES) if sys.platform == "win32" else job_count
    context = multiprocessing.get_context("spawn")
    return ProcessPoolExecutor(process_count, context, initializer=cv2.setNumThreads, initargs=(1,))


def prepare_corpus(
    input_paths: Sequence[Path],
    directory: Path,
    crop_style: CropStyle,
    tracker: str,
    job_count: int,
    on_clip: ClipCallback,
) -> list[ClipMetadata]:
    """Add the clips in `input_paths` that are new, changed or previously skipped to the corpus in `directory`.

    `job_count` processes extract mouth crops of `crop_style` with the landmark `tracker`, and `on_clip` is called
    after each clip. Returns the latest metadata of every source in the corpus.
    """
    directory = resolve_path(directory)
    require_ffmpeg()
    sources_by_path = {source.path: source for path in input_paths for source in find_sources(path)}
    if not sources_by_path:
        raise DubError(input_paths[0], "no video or audio files were found", "Check the path")
    manifest = CorpusManifest(version=CORPUS_FORMAT_VERSION, crop=crop_style, tracker=tracker)
    check_output_path(directory / MANIFEST_FILENAME, [*input_paths, *sources_by_path], overwrite=True)
    initialize_corpus(directory, manifest)
    stored_clips = {clip.metadata.source: clip for clip in read_clips(directory)}
    metadata_by_source = {source: clip.metadata for source, clip in stored_clips.items()}

    def needs_preprocessing(source: ClipSource) -> bool:
        clip = stored_clips.get(str(source.path))
        return clip is None or is_clip_stale(clip, source)

    sources = list(sources_by_path.values())
    is_pending = map_in_threads(needs_preprocessing, sources, job_count, buffer_size=job_count)
    pending_sources = list(compress(sources, is_pending))

    shard_writer = ShardWriter(directory)
    process_pool = create_process_pool(job_count)
    try:
        clips = process_pool.map(partial(preprocess_clip, manifest=manifest), pending_sources)
        for completed_count, clip in enumerate(clips, 1):
            metadata = clip.metadata
            is_repeated_skip = metadata.skip_reason and metadata_by_source.get(metadata.source) == metadata
            if not is_repeated_skip:
                shard_writer.add_clip(clip)
            metadata_by_source[metadata.source] = metadata
            on_clip(metadata, completed_count, len(pending_sources))
    except BrokenProcessPool as error:
        remedy = "Run the command again with fewer --jobs; it resumes where it stopped"
        raise DubError(directory, "a worker process was killed, probably for lack of memory", remedy) from error
    finally:
        process_pool.shutdown(cancel_futures=True)
        shard_writer.flush()
    return list(metadata_by_source.values())
