"""tanh, sigmoid, exp and log on float32, in arithmetic that a loop can vectorise. Each has about one rounding error."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sparring.ops.jit import inlined, inner_kernel
from sparring.ops.kernels.simd import Pointer, clamp, fma, odd_rational, pointer, reinterpret

_F = np.float32
# tanh(x) = x P(x²) / Q(x²) on [-8.5, 8.5], a minimax fit.
_P = tuple(map(_F, (1.42502142e-08, 2.12369254e-05, 3.53315215e-03, 0.134125067, 1.0)))
_Q = tuple(map(_F, (8.13722557e-07, 3.34744561e-04, 2.60194098e-02, 0.467458305, 1.0)))
# sigmoid(x) = 1/2 + tanh(x/2) / 2
_HALVED_P = tuple(_F(term / 4 ** (5 - index)) for index, term in enumerate(_P))
_HALVED_Q = tuple(_F(term / 4 ** (4 - index)) for index, term in enumerate(_Q))
_TAYLOR = tuple(_F(1 / math.factorial(power)) for power in range(8))
#: log(2) in two parts, the first of which has few enough bits to be multiplied exactly.
_LOG_2 = _F(0.693359375), _F(math.log(2) - 0.693359375)
#: Adding this rounds a float32 to a whole number, which is then its low bits.
_ROUNDER = _F(1.5 * 2**23)
_ROOT_HALF = int(_F(0.5**0.5).view(np.int32))


@inner_kernel
def tanh_in_place(values: Pointer, count: int) -> None:
    odd_rational(pointer(values, 0), count, _F(8.5), _F(-0.0), _P, _Q)


@inner_kernel
def sigmoid_in_place(values: Pointer, count: int) -> None:
    """Its error is about one rounding of 1, however small the result is."""
    odd_rational(pointer(values, 0), count, _F(17), _F(0.5), _HALVED_P, _HALVED_Q)


@inlined
def exp(value: Any) -> Any:
    """The argument is first clamped to [-60, 60], which avoids subnormal results, since those are slow."""
    x = clamp(value, _F(-60), _F(60))
    shifted = fma(x, _F(1 / math.log(2)), _ROUNDER)
    power = shifted - _ROUNDER
    rest = fma(power, -_LOG_2[1], fma(power, -_LOG_2[0], x))
    series = fma(fma(fma(_TAYLOR[7], rest, _TAYLOR[6]), rest, _TAYLOR[5]), rest, _TAYLOR[4])
    series = fma(fma(fma(fma(series, rest, _TAYLOR[3]), rest, _TAYLOR[2]), rest, _TAYLOR[1]), rest, _TAYLOR[0])
    return series * reinterpret((reinterpret(shifted) + 127) << 23)


@inlined
def log(value: Any) -> Any:
    """The argument must be positive, and not subnormal."""
    power = np.int32(reinterpret(value) - _ROOT_HALF) >> 23
    near_one = reinterpret(reinterpret(value) - (power << 23))
    # log(m) = 2 atanh((m - 1) / (m + 1))
    z = (near_one - _F(1)) / (near_one + _F(1))
    square = z * z
    series = fma(fma(fma(fma(_F(2 / 9), square, _F(2 / 7)), square, _F(2 / 5)), square, _F(2 / 3)), square, _F(2))
    return fma(_F(np.int32(power)), _F(math.log(2)), z * series)
