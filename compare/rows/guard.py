"""Running other people's code: a deadline at each density call, and a message for whatever goes wrong."""

import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from compare.user_code import describe
from compare.workers import Declined, OutOfTime, WorkFailed
from pyinfer.parameters import Array
from pyinfer.target import Target
from pyinfer.target.evaluator import Evaluator


class _Expired(BaseException):
    """Not an Exception, so that a sampler's own `except Exception` lets it through."""


class TimedEvaluator(Evaluator):
    """Stops the sampler at its next density call once `deadline` has passed."""

    def __init__(self, target: Target, deadline: float = math.inf) -> None:
        super().__init__(target)
        self._deadline, self.has_expired = deadline, False

    def _evaluate(self, x: Any, gradient: Array) -> float:
        if time.monotonic() > self._deadline:
            self.has_expired = True
            raise _Expired
        return Evaluator._evaluate(self, x, gradient)


def guarded(work: Callable[[], Any], evaluator: Evaluator | None = None) -> Any:
    try:
        with np.errstate(all="ignore"):
            result = work()
    except (Exception, SystemExit, _Expired) as error:
        # A callback, such as JAX's, hands our exception on as one of its own.
        if isinstance(error, _Expired) or getattr(evaluator, "has_expired", False):
            raise OutOfTime("it ran out of time") from None
        if isinstance(error, WorkFailed):
            raise
        kind = Declined if isinstance(error, ValueError | RuntimeError | ArithmeticError) else WorkFailed
        raise kind(f"it raised {describe(error)}") from error
    if getattr(evaluator, "has_expired", False):  # the sampler swallowed it, so its draws mean nothing
        raise OutOfTime("it ran out of time")
    return result
