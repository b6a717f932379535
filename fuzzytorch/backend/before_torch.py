"""What torch would say, without loading it: that takes longer than all else in a small search."""

import os
import sys
from typing import Any

_GPU_DRIVERS = "/dev/nvidiactl", "/dev/dxg", "/dev/kfd"  # NVIDIA's, WSL's and AMD's


def loaded_torch() -> Any:
    return sys.modules.get("torch")


def is_tensor(value: Any) -> bool:
    return (torch := loaded_torch()) is not None and isinstance(value, torch.Tensor)


def thread_count() -> int:
    if torch := loaded_torch():
        return torch.get_num_threads()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return (asked.isdecimal() and int(asked)) or os.process_cpu_count() or 1


def may_have_gpu() -> bool:
    return sys.platform != "linux" or any(map(os.path.exists, _GPU_DRIVERS))
