"""Running other people's code: a deadline at each density call, and a message for whatever goes wrong."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from compare.user_code import describe
from compare.workers import Declined, OutOfTime, WorkFailed
from pyinfer.evaluator import Evaluator
from pyinfer.parameters import Array
from pyinfer.target import Target


class _Expired(BaseException):
    """Not an Exception, so that a sampler's own `except Exception` lets it through."""


class TimedEvaluator(Evaluator):
    """Stops the sampler at its next density call once `deadline` has passed."""

    def __init__(self, target: Target, deadline: float = math.inf) -> None:
        super().__init__(target)
        self._deadline = deadline

    def _evaluate(self, x: Any, gradient: Array) -> float:
        if time.monotonic() > self._deadline:
            raise _Expired
        return Evaluator._evaluate(self, x, gradient)


def guarded(work: Callable[[], Any]) -> Any:
    try:
        with np.errstate(all="ignore"):
            return work()
    except _Expired:
        raise OutOfTime("it ran out of time") from None
    except WorkFailed:
        raise
    except (Exception, SystemExit) as error:
        kind = Declined if isinstance(error, ValueError | RuntimeError | ArithmeticError) else WorkFailed
        raise kind(f"it raised {describe(error)}") from error
