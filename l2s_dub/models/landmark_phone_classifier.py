"""The phone classifier of bundle format 1, which takes landmark measurements of every frame in addition to pixels."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.constants import LATENTS_PER_VIDEO_FRAME
from l2s_dub.models.config import LandmarkPhoneClassifierConfig
from l2s_dub.models.layers import ConvNeXtStack
from l2s_dub.models.stored_keys import register_stored_keys
from l2s_dub.phones import PHONES

MEASUREMENT_COUNT = 6
LANDMARK_FEATURE_DIM = 2 * MEASUREMENT_COUNT  # each measurement and its difference over time
PIXEL_FEATURE_DIM = 24
LIP_REGION_AFFINE = ((0.72, 0.0, 0.0), (0.0, 0.54, 0.05))  # selects the lips from a mouth crop, for `affine_grid`


class LandmarkPhoneClassifier(nn.Module):
    """An ensemble of two classifiers: one on the measurements, and one on the measurements and the pixels."""

    log_prior: Tensor

    def __init__(self, config: LandmarkPhoneClassifierConfig) -> None:
        super().__init__()
        register_stored_keys(self)
        self.frontend = nn.Sequential(
            nn.Conv2d(2, 16, 5, stride=2, padding=2),
            nn.GELU(),
            nn.Conv2d(16, 24, 3, stride=2, padding=1),
            nn.GELU(),
            nn.Conv2d(24, 32, 3, stride=2, padding=1),
            nn.GELU(),
            nn.Flatten(),
            nn.Dropout(0.3),
            nn.Linear(32 * 3 * 4, PIXEL_FEATURE_DIM),
        )
        joint_dim = LANDMARK_FEATURE_DIM + PIXEL_FEATURE_DIM
        output_dim = LATENTS_PER_VIDEO_FRAME * len(PHONES)
        self.landmark_classifier = ConvNeXtStack(LANDMARK_FEATURE_DIM, config.width, [1, 1], output_dim, 0.2)
        self.joint_classifier = ConvNeXtStack(joint_dim, config.width, [1, 1], output_dim, 0.2)
        self.register_buffer("log_prior", torch.zeros(len(PHONES)))

    def forward(self, crops: Tensor, measurements: Tensor) -> Tensor:
        """Map one chunk's uint8 `crops` (frame, 64, 64) and `measurements` (frame, 6) to logits (2, time, phone)."""
        grid = F.affine_grid(measurements.new_tensor([LIP_REGION_AFFINE]), [1, 1, 48, 64], align_corners=False)
        pixels = F.grid_sample(crops[None] / 255, grid, padding_mode="border", align_corners=False)
        pixels = F.avg_pool2d(pixels, 2)[0]
        pixels = pixels - pixels.mean(0)
        pixels = pixels / (pixels.std() + 1e-3)
        pixel_features = self.frontend(torch.stack([pixels, pixels.diff(dim=0, prepend=pixels[:1])], 1))

        normalized = (measurements - measurements.mean(0)) / (measurements.std(0) + 0.01)
        landmark_features = torch.cat([normalized, 2 * normalized.diff(dim=0, prepend=normalized[:1])], 1)
        landmark_features = F.dropout(landmark_features, 0.1, self.training)
        joint_features = torch.cat([landmark_features, pixel_features - pixel_features.mean(0)], 1)
        logits = [self.landmark_classifier(landmark_features[None]), self.joint_classifier(joint_features[None])]
        return torch.cat(logits).reshape(2, -1, len(PHONES))

    def compute_emissions(self, crops: Tensor, measurements: Tensor) -> Tensor:
        """Return the ensemble's log likelihood ratios (time, phone) for one chunk's `crops` and `measurements`."""
        return self(crops, measurements).log_softmax(2).mean(0) - self.log_prior
