"""Fine-tuning of the phone classifier on the speaker's face and of the generator on their voice, in two threads."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace

import numpy as np
import torch
from msgspec import structs
from torch.nn import functional as F

from l2s_dub.adaptation.utterances import Utterance, get_total_duration_s
from l2s_dub.models.bundle import Bundle
from l2s_dub.models.phone_classifier import VisualPhoneClassifier
from l2s_dub.phones import TOKEN_TO_PHONE
from l2s_dub.training.data.sampler import ClipGroup, ClipSampler
from l2s_dub.training.settings import CorpusSettings, GeneratorSettings, PhoneClassifierSettings, TaskSettings
from l2s_dub.training.state import TrainingState
from l2s_dub.training.tasks.base import Task
from l2s_dub.training.tasks.generator import GeneratorTask
from l2s_dub.training.tasks.phone_classifier import PhoneClassifierTask

# A small dataset overfits quickly, so the step count is proportional to the duration of the training set.
CLASSIFIER_STEPS_PER_SECOND = 15
GENERATOR_STEPS_PER_SECOND = 4
INVERSE_TEMPERATURES = np.arange(0.4, 1.01, 0.05).tolist()
PROGRESS_INTERVAL_S = 1


def create_classifier_settings(duration_s: float) -> PhoneClassifierSettings:
    """Return the phone classifier's hyperparameters for a training set of `duration_s`."""
    return PhoneClassifierSettings(
        step_count=round(CLASSIFIER_STEPS_PER_SECOND * duration_s),
        batch_size=6,
        window_frame_count=40,
        learning_rate=2e-3,
        warmup_step_count=20,
        max_av_offset=1,
        ema_decay=0.99,
    )


def create_generator_settings(duration_s: float) -> GeneratorSettings:
    """Return the generator's hyperparameters for a training set of `duration_s`."""
    return GeneratorSettings(
        step_count=round(GENERATOR_STEPS_PER_SECOND * duration_s),
        batch_size=4,
        window_frame_count=40,
        learning_rate=2e-4,
        warmup_step_count=10,
        ema_decay=0.98,
        mean_loss_weight=0.5,
        semantic_loss_weight=0.05,
        slm_loss_weight=0,
        speech_model="",
    )


class FineTuner:
    """The training loop of `task` with `settings`, on batches that are sampled from `utterances` with `seed`."""

    def __init__(self, task: Task, settings: TaskSettings, utterances: Sequence[Utterance], seed: int) -> None:
        self.sampler = ClipSampler([ClipGroup(utterances, CorpusSettings())])
        self.progress = 0.0  # the larger of the fractions of the steps and of the time limit
        self._task = task
        self._step_count = settings.step_count
        self._state = TrainingState(task, settings)
        self._rng = np.random.default_rng(seed)

    def run_steps(self, time_limit_s: float, stop_event: threading.Event) -> None:
        """Train until the last step, `time_limit_s` or `stop_event`, then load the EMA weights."""
        start_time_s = time.monotonic()
        self._task.train()
        while self.progress < 1 and not stop_event.is_set():
            self._state.run_step(self._task.sample_batch(self.sampler, self._rng), self.progress)
            step_fraction = self._state.step / self._step_count
            time_fraction = (time.monotonic() - start_time_s) / time_limit_s
            self.progress = min(1, max(step_fraction, time_fraction))
        self._state.load_ema_weights()
        self._task.eval()


def run_concurrently(tuners: Sequence[FineTuner], time_limit_s: float, on_progress: Callable[[float], None]) -> None:
    """Run each of `tuners` in its own thread for up to `time_limit_s`, and report the slowest to `on_progress`.

    An exception in any thread, including this one, stops all tuners.
    """
    stop_event = threading.Event()
    with ThreadPoolExecutor(len(tuners)) as executor:
        pending = {executor.submit(tuner.run_steps, time_limit_s, stop_event) for tuner in tuners}
        try:
            while pending:
                completed, pending = wait(pending, timeout=PROGRESS_INTERVAL_S, return_when=FIRST_EXCEPTION)
                for future in completed:
                    future.result()
                on_progress(min(tuner.progress for tuner in tuners))
        finally:
            stop_event.set()


def fine_tune_bundle(
    bundle: Bundle,
    utterances: Sequence[Utterance],
    time_limit_s: float,
    seed: int,
    on_progress: Callable[[float], None],
) -> None:
    """Fine-tune the phone classifier and the generator of `bundle` in place on `utterances`, for up to `time_limit_s`.

    `seed` seeds batch sampling and torch. `on_progress` receives the completed fraction.
    """
    duration_s = get_total_duration_s(utterances)
    classifier_settings = create_classifier_settings(duration_s)
    generator_settings = create_generator_settings(duration_s)
    # The generator trains without lip features, because the lip reader does not generalize to a new face.
    audio_only_utterances = [
        replace(utterance, metadata=structs.replace(utterance.metadata, has_video=False)) for utterance in utterances
    ]
    torch.manual_seed(seed)
    classifier_task = PhoneClassifierTask(bundle, classifier_settings).to(bundle.device)
    generator_task = GeneratorTask(bundle, generator_settings)
    classifier_tuner = FineTuner(classifier_task, classifier_settings, utterances, seed)
    generator_tuner = FineTuner(generator_task, generator_settings, audio_only_utterances, seed)
    run_concurrently([classifier_tuner, generator_tuner], time_limit_s, on_progress)
    classifier_task.update_data_statistics(classifier_tuner.sampler)
    bundle.eval().requires_grad_(False)


@torch.no_grad()
def calibrate_temperature(bundle: Bundle, validation_set: Sequence[Utterance]) -> None:
    """Scale the output layer of the phone classifier in `bundle` to minimize the cross-entropy on `validation_set`.

    An overconfident classifier would give correct scripts a low alignment score.
    """
    assert isinstance(bundle.phone_classifier, VisualPhoneClassifier)
    log_probs = torch.cat(
        [
            torch.from_numpy(bundle.compute_visual_log_probs(utterance.mouth_frames["crop"]))
            for utterance in validation_set
        ]
    )
    tokens = np.concatenate([utterance.labels["token"] for utterance in validation_set])
    target_phones = torch.from_numpy(TOKEN_TO_PHONE[tokens])
    best_scale = min(INVERSE_TEMPERATURES, key=lambda scale: F.cross_entropy(scale * log_probs, target_phones).item())
    for parameter in bundle.phone_classifier.temporal_encoder[-1].parameters():
        parameter.mul_(best_scale)
