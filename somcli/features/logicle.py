"""The logicle transform of Gating-ML 2.0: linear near 0, and logarithmic far from it.

At a distance u >= 0 from the place of 0 on the scale, the value is p expm1(b u) - q expm1(-d u).
"""

import math
from functools import cache

import numpy as np

from somcli.core.arrays import Array

_STEPS = 7  # of Newton's method, which leave only rounding
DECADES = 4.5


@cache
def _constants(t: float, w: float, m: float, a: float) -> tuple[float, ...]:
    zero, width, b = (a + w) / (m + a), w / (m + a), (m + a) * math.log(10)
    low, d = 0.0, b
    for _ in range(100):  # 2 log(d / b) + width (b + d) rises through 0
        middle = (low + d) / 2
        low, d = (
            (low, middle) if 2 * math.log(middle / b) + width * (b + middle) > 0 else (middle, d)
        )
    ratio = (b / d) ** 2
    p = t / (math.expm1(b * (1 - zero)) - ratio * math.expm1(-d * (1 - zero)))
    return zero, b, d, p, p * ratio


def to_scale(values: Array, parameters: Array) -> Array:
    zero, b, d, p, q = _constants(*parameters.tolist())
    size = np.abs(values)
    # The curve is convex and both guesses lie above the root, so every step falls toward it.
    u = np.minimum(size / (p * b + q * d), np.log1p(size / p) / b)
    for _ in range(_STEPS):
        rising, falling = p * np.expm1(b * u), q * np.expm1(-d * u)
        u -= (rising - falling - size) / (b * (rising + p) + d * (falling + q))
    return zero + np.copysign(u, values)


def from_scale(places: Array, parameters: Array) -> Array:
    zero, b, d, p, q = _constants(*parameters.tolist())
    u = np.minimum(np.abs(places - zero), 600 / b)
    return np.copysign(p * np.expm1(b * u) - q * np.expm1(-d * u), places - zero)


def estimated(sample: Array, top: float) -> list[float]:
    """t, w, m and a, with a linear part that holds all but 5% of the negative values."""
    top, negative = top if top > 0 else 1.0, sample[sample < 0]
    reach = -np.quantile(negative, 0.05) if len(negative) else 0
    width = (DECADES - math.log10(top / reach)) / 2 if reach else 0
    return [top, min(max(width, 0.25), DECADES / 2), DECADES, 0.0]
