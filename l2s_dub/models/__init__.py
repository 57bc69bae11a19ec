"""Networks, the flow sampler and model bundles.

Sequences have the axes (batch, time, channel) unless stated. `time` counts latent frames (50 Hz), and `frame` counts
video frames (25 Hz).
"""
