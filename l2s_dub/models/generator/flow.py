"""Flow matching. Time runs from noise x0 at t = 0 to codec latents x1 at t = 1, along x_t = (1 - t) x0 + t x1."""

from collections.abc import Callable

from torch import Tensor

type Estimator = Callable[[Tensor, Tensor], Tensor]  # (x_t, t of shape (batch,)) -> an estimate of x1


def integrate_euler(estimate_x1: Estimator, noise: Tensor, step_count: int) -> Tensor:
    """Integrate the velocity (`estimate_x1`(x_t, t) - x_t) / (1 - t) from `noise`, in `step_count` equal steps."""
    x = noise
    for step in range(step_count):
        t = x.new_full([len(x)], step / step_count)
        x = x + (estimate_x1(x, t) - x) / (step_count - step)
    return x
