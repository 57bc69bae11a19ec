"""The speech recognizers that produce the hypothesis for the word error rate."""

import re
from collections.abc import Sequence

from l2s_dub.array_types import Waveform
from l2s_dub.constants import SAMPLE_RATE
from l2s_dub.errors import UsageError
from l2s_dub.models.config import BundleConfig, GrammarSlot
from l2s_dub.text.script import normalize_text
from l2s_dub.training.data.sphinx import create_sphinx_decoder, decode_utterance, encode_pcm
from l2s_dub.training.hub_models import guard_model_loading, load_complete_model

GRAMMAR_RECOGNIZER_NAME = "grammar"
WHISPER_WINDOW_S = 30
MAX_TOKENS_PER_SECOND = 12  # well above the fastest speech; bounds Whisper's repetition loops on unintelligible audio
DITHER_STD = 2e-4  # a dub's pauses are digital silence, which is out of distribution for the acoustic model


class WhisperRecognizer:
    """The Whisper model `model_name` (a Hugging Face ID or a directory) on `device`.

    If transformers is missing, the error message recommends installing `extra`.
    """

    def __init__(self, model_name: str, device: str, extra: str = "evaluate") -> None:
        remedy = "Pass the ID or the directory of a Whisper model. The first use of an ID requires network access"
        with guard_model_loading(f"--recogniser {model_name}", "Whisper", remedy, extra) as transformers:
            self._processor = transformers.WhisperProcessor.from_pretrained(model_name)
            model = load_complete_model(transformers.WhisperForConditionalGeneration, model_name)
        self._model = model.to(device)

    def normalize_words(self, text: str) -> list[str]:
        """Return the words of `text` after Whisper's English text normalization."""
        return self._processor.tokenizer.normalize(text).split()

    def transcribe(self, waveform: Waveform) -> str:
        """Return the English transcript of `waveform`."""
        duration_s = len(waveform) / SAMPLE_RATE
        is_long_form = duration_s > WHISPER_WINDOW_S
        model_inputs = self._processor(
            waveform,
            sampling_rate=SAMPLE_RATE,
            truncation=not is_long_form,
            padding="longest" if is_long_form else "max_length",
            return_attention_mask=True,
            return_tensors="pt",
        )
        # An English-only model rejects the `language` argument.
        is_multilingual = getattr(self._model.generation_config, "is_multilingual", False)
        language_arguments = {"language": "en"} if is_multilingual else {}
        token_ids = self._model.generate(
            **model_inputs.to(self._model.device),
            **language_arguments,
            return_timestamps=is_long_form,
            max_new_tokens=round(MAX_TOKENS_PER_SECOND * min(duration_s + 1, WHISPER_WINDOW_S)),
        )
        return self._processor.decode(token_ids[0], skip_special_tokens=True).strip()


class GrammarRecognizer:
    """PocketSphinx, constrained to the sentences that consist of one word from each of `slots`."""

    def __init__(self, slots: Sequence[GrammarSlot]) -> None:
        self._decoder = create_sphinx_decoder("evaluate")
        # The grammar uses generated symbols, because a bundle's words may contain JSGF metacharacters.
        self._words_by_symbol: dict[str, str] = {}
        slot_expressions = []
        for slot_index, slot in enumerate(slots):
            symbols = [f"w{slot_index}x{entry_index}" for entry_index in range(len(slot))]
            for symbol, entry in zip(symbols, slot, strict=True):
                self._words_by_symbol[symbol] = entry.word
                unstressed_phones = re.sub(r"\d", "", entry.phones)
                self._decoder.add_word(symbol, unstressed_phones, False)
            slot_expressions.append(f"({' | '.join(symbols)})")
        jsgf_grammar = f"#JSGF V1.0; grammar bundle; public <line> = {' '.join(slot_expressions)};"
        self._decoder.add_jsgf_string("bundle", jsgf_grammar)
        self._decoder.activate_search("bundle")

    def normalize_words(self, text: str) -> list[str]:
        """Return the normalized words of `text`. GRID transcripts use both "z" and "zed", which are merged."""
        return ["z" if word == "zed" else word for word in normalize_text(text, "the transcript")]

    def transcribe(self, waveform: Waveform) -> str:
        """Return the most likely sentence for `waveform`, or an empty string if decoding finds none."""
        self._decoder.reinit_feat()  # resets the noise estimate of the previous clip
        decode_utterance(self._decoder, encode_pcm(waveform, DITHER_STD))
        symbols = [segment.word for segment in self._decoder.seg() or ()]
        return " ".join(self._words_by_symbol[symbol] for symbol in symbols if symbol in self._words_by_symbol)


def load_recognizer(recognizer_name: str, config: BundleConfig, device: str) -> GrammarRecognizer | WhisperRecognizer:
    """Load the Whisper model `recognizer_name` on `device`, or for "grammar", a recognizer of `config`'s grammar."""
    if recognizer_name != GRAMMAR_RECOGNIZER_NAME:
        return WhisperRecognizer(recognizer_name, device)
    if not config.recognition_config:
        raise UsageError("--recogniser grammar", "this model has no grammar", "Omit the option to use Whisper")
    return GrammarRecognizer(config.recognition_config.grammar)
