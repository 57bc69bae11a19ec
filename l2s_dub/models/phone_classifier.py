"""A speaker-independent phone classifier on mouth motion.

It is accurate enough for forced alignment of known words, but not for recognition. After adaptation to one speaker it
can recognize a small vocabulary.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.config import VisualPhoneClassifierConfig
from l2s_dub.models.layers import ConvNeXtStack
from l2s_dub.models.stored_keys import register_stored_keys
from l2s_dub.phones import PHONES

INPUT_SIZE = 32  # pixels
INPUT_CHANNEL_COUNT = 3  # motion, its derivative over time, and the image
LIP_REGION_AFFINE = ((0.75, 0.0, 0.0), (0.0, 0.69, 0.05))  # selects the lips from a mouth crop, for `affine_grid`
MOTION_STD_FLOOR = 0.05  # relative to the image's contrast; limits the amplification of a nearly still mouth
CHUNK_PRIOR_WEIGHT = 0.5  # of a chunk's mean posterior in the prior, which removes the bias of a particular face


def sample_lip_regions(crops: Tensor, affines: Tensor) -> Tensor:
    """Resample uint8 `crops` (batch, frame, 64, 64) by `affines` (batch, 2, 3) to (batch, frame, 32, 32) in [0, 1]."""
    grid = F.affine_grid(affines, [len(crops), 1, INPUT_SIZE, INPUT_SIZE], align_corners=False)
    antialiased = F.avg_pool2d(crops / 255, 2, 1)
    return F.grid_sample(antialiased, grid, padding_mode="border", align_corners=False)


class VisualPhoneClassifier(nn.Module):
    """A 2D convolutional front end, and a temporal encoder that outputs phone logits."""

    log_prior: Tensor

    def __init__(self, config: VisualPhoneClassifierConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        layers: list[nn.Module] = []
        feature_map_size = INPUT_SIZE
        for index, (input_channels, output_channels) in enumerate(pairwise((INPUT_CHANNEL_COUNT, *config.channels))):
            kernel_size = 5 if index == 0 else 3
            stride = 1 if input_channels == output_channels else 2
            layers += [
                nn.Conv2d(input_channels, output_channels, kernel_size, stride, kernel_size // 2, bias=False),
                nn.BatchNorm2d(output_channels),
                nn.ReLU(),
            ]
            feature_map_size = math.ceil(feature_map_size / stride)
        projection = nn.Linear(config.channels[-1] * feature_map_size**2, config.width)
        self.frontend = nn.Sequential(*layers, nn.Flatten(), nn.Dropout(0.2), projection)
        output_dim = LATENTS_PER_VIDEO_FRAME * len(PHONES)
        self.temporal_encoder = ConvNeXtStack(config.width, config.width, config.dilations, output_dim, 0.2)
        self.register_buffer("log_prior", torch.zeros(len(PHONES)))

    def forward(self, images: Tensor) -> Tensor:
        """Map `images` (batch, frame, 32, 32) to logits (batch, time, phone)."""
        std, mean = torch.std_mean(images, (1, 2, 3), keepdim=True)
        images = (images - mean) / (std + 1e-3)
        motion = images - images.mean(1, keepdim=True)
        motion = motion / (motion.std((1, 2, 3), keepdim=True) + MOTION_STD_FLOOR)
        padded_motion = torch.cat([motion[:, :1], motion, motion[:, -1:]], 1)
        derivative = padded_motion[:, 2:] - padded_motion[:, :-2]
        inputs = torch.stack([motion, derivative, images], 4).flatten(0, 1).permute(0, 3, 1, 2)
        frame_features = self.frontend(inputs).unflatten(0, images.shape[:2])
        return self.temporal_encoder(frame_features).reshape(len(images), -1, len(PHONES))

    def compute_log_probs(self, crops: Tensor) -> Tensor:
        """Map one chunk's uint8 `crops` (frame, 64, 64) to log probabilities (time, phone)."""
        images = sample_lip_regions(crops[None], self.log_prior.new_tensor([LIP_REGION_AFFINE]))
        return self(images)[0].log_softmax(1)

    def compute_emissions(self, crops: Tensor) -> Tensor:
        """Map one chunk's uint8 `crops` (frame, 64, 64) to log likelihood ratios (time, phone)."""
        log_probs = self.compute_log_probs(crops)
        chunk_log_prior = log_probs.exp().mean(0).log()
        return log_probs - torch.lerp(self.log_prior, chunk_log_prior, CHUNK_PRIOR_WEIGHT)
