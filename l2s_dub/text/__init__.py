"""The text front end: script loading and cleanup, text normalization, and grapheme-to-phoneme conversion."""
