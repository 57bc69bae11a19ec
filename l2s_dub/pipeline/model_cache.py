"""Loads each network on first use, because importing torch takes about a second."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from l2s_dub.array_types import Waveform
from l2s_dub.audio.voice import Voice
from l2s_dub.models.config import read_bundle_config, resolve_bundle_directory
from l2s_dub.utils.concurrency import DynamicBatcher, count_cores, start_preload

if TYPE_CHECKING:
    from l2s_dub.models.bundle import Bundle
    from l2s_dub.models.generator.content_encoder import SpeakerConditioning
    from l2s_dub.models.generator.sampling import SynthesisRequest
    from l2s_dub.models.pretrained.auto_avsr.recognizer import AutoAvsrRecognizer

MAX_CACHED_VOICES = 16
MAX_CPU_THREADS = 8
MAX_BATCH_SIZE = 32  # lines, on a GPU


class ModelCache:
    """The bundle that `model` names, on `device`. It is thread-safe, and dubs of several files can share it."""

    def __init__(self, model: str | Path, device: str) -> None:
        self.bundle_directory = resolve_bundle_directory(model)
        self.config = read_bundle_config(self.bundle_directory)
        self.device = device
        self._lock = threading.RLock()
        self._bundle: Bundle | None = None
        self._recognizers: dict[Path, AutoAvsrRecognizer] = {}
        self._encode_voice = lru_cache(MAX_CACHED_VOICES)(self._encode_reference)
        self._batcher: DynamicBatcher[SynthesisRequest, Waveform] = DynamicBatcher(
            lambda requests: self.bundle.synthesize_batch(requests), lambda request: request.batch_key, MAX_BATCH_SIZE
        )
        self._active_dub_count = 0
        self._original_thread_count: int | None = None

    @property
    def bundle(self) -> Bundle:
        """The loaded bundle."""
        from l2s_dub.models.bundle import Bundle

        with self._lock:
            self._apply_thread_limit()
            if self._bundle is None:
                self._bundle = Bundle.load(self.bundle_directory, self.device)
            return self._bundle

    @property
    def concurrent_line_count(self) -> int:
        """How many lines to synthesize at a time: a batch on a GPU, or one for each core."""
        return MAX_BATCH_SIZE if self.bundle.supports_batching else min(count_cores(), MAX_CPU_THREADS)

    def start_warm_up(self, voice: Voice) -> None:
        """Import torch and track the pitch of `voice` on background threads, unless the bundle is loaded."""
        if self._bundle is None:
            start_preload(lambda: import_module("l2s_dub.models.bundle"))
            start_preload(lambda: voice.pitch)

    @contextmanager
    def limit_torch_threads(self) -> Iterator[None]:
        """Limit torch to one intra-op thread within the block, from the first use of a network.

        One line for each core is faster than torch's own parallelism, and makes the samples independent of the core
        count. The setting is process-wide, so it is restored when the last concurrent block exits.
        """
        with self._lock:
            self._active_dub_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._active_dub_count -= 1
                if self._original_thread_count is not None and self._active_dub_count == 0:
                    import torch

                    torch.set_num_threads(self._original_thread_count)
                    self._original_thread_count = None

    def load_auto_avsr(self, directory: Path) -> AutoAvsrRecognizer:
        """Return the Auto-AVSR model in `directory`."""
        from l2s_dub.models.pretrained.auto_avsr.recognizer import AutoAvsrRecognizer

        with self._lock:
            self._apply_thread_limit()
            if directory not in self._recognizers:
                self._recognizers[directory] = AutoAvsrRecognizer.load(directory, self.device)
            return self._recognizers[directory]

    def encode_voice(self, voice: Voice) -> SpeakerConditioning:
        """Return the generator's conditioning for `voice`. The most recent results are cached."""
        with self._lock:
            return self._encode_voice(voice)

    def synthesize(self, request: SynthesisRequest) -> Waveform:
        """Return the waveform for `request`. On a GPU, concurrent requests share a batch, also across files."""
        if self.bundle.supports_batching:
            return self._batcher(request)
        return self.bundle.synthesize_batch([request])[0]

    def _encode_reference(self, voice: Voice) -> SpeakerConditioning:
        return self.bundle.encode_reference(voice.waveform, *voice.pitch)

    def _apply_thread_limit(self) -> None:
        if self._original_thread_count is None:
            import torch

            self._original_thread_count = torch.get_num_threads()
            torch.set_num_threads(1)
