"""exp and log by arithmetic alone, to about 1e-15. A call to the library would stop its loop from vectorising."""

import math

import numpy as np

from pyinfer.engine.jit import inline

_LOG_TWO = math.log(2)
_FRACTION_BITS, _EXPONENT_BIAS = 52, 1023
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@inline
def exp(x: float) -> float:
    """Levels off beyond |x| = 700, short of overflow."""
    x = min(max(x, -700.0), 700.0)
    twos = np.rint(x * (1 / _LOG_TWO))
    t = x - twos * _LOG_TWO
    t2 = t * t
    t4 = t2 * t2
    low = 1.0 + t + t2 * (1 / 2 + t * (1 / 6))
    middle = 1 / 24 + t * (1 / 120) + t2 * (1 / 720 + t * (1 / 5040))
    high = 1 / 40320 + t * (1 / 362880) + t2 * (1 / 3628800 + t * (1 / 39916800)) + t4 * (1 / 479001600)
    power = np.int64((np.int64(np.int32(twos)) + _EXPONENT_BIAS) << _FRACTION_BITS).view(np.float64)
    return (low + t4 * (middle + t4 * high)) * power


@inline
def log(x: float) -> float:
    """For positive, finite and normal x only."""
    bits = np.float64(x).view(np.int64)
    twos = (bits - _ROOT_HALF_BITS) >> _FRACTION_BITS
    near_one = np.int64(bits - (twos << _FRACTION_BITS)).view(np.float64)
    r = (near_one - 1.0) / (near_one + 1.0)
    r2 = r * r
    r4 = r2 * r2
    low = 1.0 + r2 * (1 / 3) + r4 * (1 / 5 + r2 * (1 / 7))
    high = 1 / 9 + r2 * (1 / 11) + r4 * (1 / 13 + r2 * (1 / 15) + r4 * (1 / 17))
    return 2.0 * r * (low + r4 * r4 * high) + np.int32(twos) * _LOG_TWO
