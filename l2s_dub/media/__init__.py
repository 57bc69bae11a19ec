"""Probing, decoding, encoding and muxing, with FFmpeg, PyAV and soundfile."""
