"""The base class of the pretrained networks."""

from typing import Self

from torch import nn


class FrozenModule(nn.Module):
    """A module that always stays in evaluation mode."""

    def freeze(self) -> None:
        """Disable gradients and enter evaluation mode. Subclasses call this after creating their layers."""
        self.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> Self:
        """Ignore `mode`, so that training a parent module neither enables dropout nor updates batch statistics."""
        nn.Module.train(self, False)
        return self
