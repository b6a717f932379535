"""Progress bars."""

import sys
import threading
from typing import Any

from tqdm import tqdm


class _Bar(tqdm):
    pass


_Bar.set_lock(threading.RLock())  # tqdm's own lock would start a process to watch it


def progress(total: int | None, unit: str, delay: float = 2, **options: Any) -> Any:
    """A bar on standard error, shown after `delay` seconds, and redrawn only seldom in a log."""
    interval = 0.1 if sys.stderr.isatty() else 5.0
    return _Bar(
        total=total,
        unit=f" {unit}",
        unit_scale=total is None or total >= 1000,
        delay=delay,
        mininterval=interval,
        leave=False,
        **options,
    )
