"""What the report shows beyond verdicts and speeds, computed once and saved as plain numbers."""

from typing import Any

import numpy as np

from pyinfer.parameters import Array
from pyinfer.run import Run


def spaced(run: Run, count: int) -> Array:
    """About `count` rows, evenly through all chains."""
    return run.draws[:, :: max(1, run.draws[..., 0].size // count)].reshape(-1, run.draws.shape[-1])


def rounded(values: Any) -> Array:
    """To what a figure can show, which keeps results.json small."""
    return np.round(values, 4)
