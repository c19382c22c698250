"""exp, tanh and log in plain arithmetic. A call to the C library would keep a loop from being vectorised."""

import math

import numba
import numpy as np

# log 2 in two parts. The first has so few bits that its product with any exponent is exact.
_LOG2_HEAD = 0.6931471803691238
_LOG2_TAIL = 1.9082149292705877e-10
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(13, 0, -1))
_ATANH_SERIES = tuple(2 / n for n in range(21, 1, -2))
_BITS_OF_ROOT_HALF = int(np.float64(0.5**0.5).view(np.int64))

_inlined = numba.njit(error_model="numpy", fastmath={"contract"}, forceinline=True)


@_inlined
def _power_of_two(exponent: int) -> float:
    return np.int64((exponent + 1023) << 52).view(np.float64)


@_inlined
def _reduced(x: float) -> tuple[int, float]:
    """Return k and p such that exp(x) = 2**k (1 + p)."""
    k = np.floor(x * (1 / math.log(2)) + 0.5)
    rest = x - k * _LOG2_HEAD - k * _LOG2_TAIL
    total = 0.0
    for coefficient in _EXP_SERIES:
        total = total * rest + coefficient
    return np.int32(k), total * rest  # type: ignore[return-value]


@_inlined
def exp(x: float) -> float:
    k, p = _reduced(710.0 if x > 710 else x if x > -746 else -746.0)
    value = (1 + p) * _power_of_two(k >> 1) * _power_of_two(k - (k >> 1))  # 2**k itself may be out of range
    return value if x == x else x


@_inlined
def tanh(x: float) -> float:
    k, p = _reduced(2 * abs(x) if abs(x) < 20 else 40.0)
    scale = _power_of_two(k)
    growth = scale * p + (scale - 1)
    return math.copysign(growth / (growth + 2), x) if x == x else x


@_inlined
def log(x: float) -> float:
    is_tiny = x < 1e-300
    bits = np.float64(x * 2.0**100 if is_tiny else x).view(np.int64)
    k = (bits - _BITS_OF_ROOT_HALF) >> 52
    mantissa = np.int64(bits - (k << 52)).view(np.float64)  # from sqrt(1/2) to sqrt(2)
    ratio = (mantissa - 1) / (mantissa + 1)
    total = 0.0
    for coefficient in _ATANH_SERIES:
        total = total * (ratio * ratio) + coefficient
    exponent = np.int32(k) - (100.0 if is_tiny else 0.0)
    value = exponent * _LOG2_HEAD + (ratio * (2 + total * ratio * ratio) + exponent * _LOG2_TAIL)
    return value if 0 < x < math.inf else -math.inf if x == 0 else x if x > 0 else math.nan
