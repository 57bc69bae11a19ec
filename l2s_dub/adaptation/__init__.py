"""Speaker adaptation: fine-tunes a bundle on videos of one person. Only Whisper transcription needs an extra."""
