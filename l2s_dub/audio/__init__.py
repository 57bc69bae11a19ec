"""Audio signal processing: reference voices, the speech track, loudness, and dropout detection and repair."""
