"""Layers that several networks share. See `padding` for the meaning of `padding_mask`."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F

from l2s_dub.models.padding import apply_mask
from l2s_dub.models.stored_keys import register_stored_keys


class TemporalConv(nn.Conv2d):
    """A length-preserving convolution over time.

    It is a 2D convolution on channels-last memory, which is torch's fast path on both CPUs and GPUs.
    """

    def __init__(self, input_dim: int, output_dim: int, kernel_size: int, groups: int = 1) -> None:
        super().__init__(input_dim, output_dim, (kernel_size, 1), padding=(kernel_size // 2, 0), groups=groups)

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map `x` (batch, time, input_dim) to (batch, time, output_dim)."""
        image = apply_mask(x, padding_mask)[:, :, None].permute(0, 3, 1, 2)
        return super().forward(image)[..., 0].transpose(1, 2)


class DepthwiseConv(nn.Conv2d):
    """A depthwise 2D convolution that is dilated along time, which is axis `time_axis` of `kernel_size`.

    Dilation is implemented by folding `dilation` consecutive time steps into the channels. The result is the same as
    that of torch's dilated kernels, which are many times slower on a CPU.
    """

    def __init__(self, width: int, kernel_size: tuple[int, int], time_axis: int, dilation: int) -> None:
        super().__init__(width, width, kernel_size, padding=(kernel_size[0] // 2, kernel_size[1] // 2), groups=width)
        self.time_axis = time_axis
        self.fold_factor = dilation

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map `x` (batch, row, time, channel) to the same shape. If `time_axis` is 0, there must be one row."""
        assert self.bias is not None
        batch_size, row_count, step_count, width = x.shape
        x = apply_mask(x, padding_mask, time_axis=2)
        if step_count % self.fold_factor:
            x = F.pad(x, (0, 0, 0, -step_count % self.fold_factor))
        grid_shape = (row_count, -1) if self.time_axis else (-1, 1)
        folded = x.reshape(batch_size, *grid_shape, self.fold_factor * width).permute(0, 3, 1, 2)
        weight = self.weight.repeat(self.fold_factor, 1, 1, 1)
        bias = self.bias.repeat(self.fold_factor)
        output = F.conv2d(folded, weight, bias, padding=self.padding, groups=len(weight))
        return output.permute(0, 2, 3, 1).reshape(x.shape)[:, :, :step_count]


class ConvNeXtBlock(nn.Module):
    """A residual block: a depthwise convolution over time, then a pointwise feed-forward network."""

    def __init__(self, width: int, hidden_dim: int, dilation: int = 1, dropout: float = 0.0) -> None:
        super().__init__()
        register_stored_keys(self)
        self.depthwise_conv = DepthwiseConv(width, (7, 1), time_axis=0, dilation=dilation)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, hidden_dim),
            nn.GELU(),
            nn.Linear(hidden_dim, width),
            nn.Dropout(dropout),
        )

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map `x` (batch, time, channel) to the same shape."""
        return x + self.feed_forward(self.depthwise_conv(x[:, None], padding_mask)[:, 0])


class ConvNeXtStack(nn.Sequential):
    """An input projection, one ConvNeXt block per entry of `dilations`, and an output projection."""

    def __init__(
        self,
        input_dim: int,
        width: int,
        dilations: Sequence[int],
        output_dim: int,
        dropout: float = 0.0,
        hidden_dim: int | None = None,
    ) -> None:
        blocks = [ConvNeXtBlock(width, hidden_dim or 3 * width, dilation, dropout) for dilation in dilations]
        super().__init__(nn.Linear(input_dim, width), *blocks, nn.LayerNorm(width), nn.Linear(width, output_dim))

    def forward(self, x: Tensor, padding_mask: Tensor | None = None) -> Tensor:
        """Map `x` (batch, time, input_dim) to (batch, time, output_dim)."""
        input_projection, *blocks, norm, output_projection = self
        x = input_projection(x)
        for block in blocks:
            x = block(x, padding_mask)
        return output_projection(norm(x))


def init_to_zero(layer: nn.Module) -> nn.Module:
    """Set all parameters of `layer` to zero and return it, so that it initially contributes nothing."""
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer
