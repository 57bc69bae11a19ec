"""The time bases and thresholds that all stages share.

Time is counted in seconds, audio samples (16 kHz), latent frames (50 Hz) or video frames (25 Hz). A latent frame holds
one codec latent and one phone label. Video is resampled to VIDEO_FRAME_RATE for analysis, whatever its own rate.
"""

SAMPLE_RATE = 16_000
VIDEO_FRAME_RATE = 25
LATENT_FRAME_RATE = 50
LATENTS_PER_VIDEO_FRAME = LATENT_FRAME_RATE // VIDEO_FRAME_RATE
SAMPLES_PER_LATENT = SAMPLE_RATE // LATENT_FRAME_RATE
SAMPLES_PER_VIDEO_FRAME = SAMPLE_RATE // VIDEO_FRAME_RATE

SPEECH_LIP_ACTIVITY = 1.0  # the lowest lip activity that counts as speech
