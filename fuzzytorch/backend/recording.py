"""Whether torch is looking into a call, to compile, export or transform it."""

import torch


def needs_plain_torch() -> bool:
    """Whether torch is transforming or recording the call in a way that cannot see into kernels."""
    return (
        torch.compiler.is_exporting()
        or torch.jit.is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch.autograd.forward_ad._current_level >= 0
    )


def is_recorded() -> bool:
    """Whether torch is compiling or transforming the call, so that tensors' values cannot be read."""
    return torch.compiler.is_compiling() or needs_plain_torch()


def is_batched(gradient: torch.Tensor) -> bool:
    """Whether it stands for several, as in a vectorised Jacobian, and so has no memory of its own."""
    return not torch._C._has_storage(gradient)
