"""Convert points to 32-bit integer coordinates, whose sums cancel exactly, and back.

A row must have the same integers when it is deleted as when it was inserted, perhaps on another
machine. The conversion therefore uses only operations whose results IEEE 754 fixes.
"""

import math

import numpy as np

from pithset.coresets.lookup_tables import COORDINATE_BITS
from pithset.data.hashing import hash_rows
from pithset.runtime.kernels import Array

_EXTENT_BITS = COORDINATE_BITS - 1  # The remaining bit is for the random shift.
# The Taylor series of sin(x) / x in x^2. Its error is below 1e-13 for |x| <= pi.
_SINE_COEFFICIENTS = [(-1) ** term / math.factorial(2 * term + 1) for term in range(12)]


class BoxLattice:
    """A randomly shifted lattice over `extent`, the lower and upper corners of a box."""

    def __init__(self, extent: Array, seed: int) -> None:
        self._extent = extent
        self.dimension = extent.shape[1]
        # A spacing that is a power of two represents integer coordinates exactly.
        self._exponent = math.frexp((extent[1] - extent[0]).max())[1] - _EXTENT_BITS
        hashes = hash_rows(np.arange(self.dimension, dtype=np.uint64)[:, None], seed)
        self._shift = (hashes >> (64 - _EXTENT_BITS)).astype(np.float64)

    def encode_points(self, points: Array) -> Array:
        """Return the nearest lattice points, as uint64 of shape (n, `dimension`)."""
        steps = np.rint(np.ldexp(points - self._extent[0], -self._exponent))
        return np.asarray((steps + self._shift).astype(np.uint64))

    def decode_points(self, coordinates: Array) -> Array:
        """Return the points at these lattice `coordinates`, which may be fractional."""
        points = self._extent[0] + np.ldexp(coordinates - self._shift, self._exponent)
        return np.asarray(np.clip(points, *self._extent))


class SphereLattice(BoxLattice):
    """A lattice of unit vectors for latitudes and longitudes. The poles need no special cells."""

    def __init__(self, seed: int) -> None:
        super().__init__(np.array([[-1.0] * 3, [1.0] * 3]), seed)

    def encode_points(self, points: Array) -> Array:
        sines, cosines = _compute_sines(np.array([points.T, points.T + 90]))
        vectors = [cosines[0] * cosines[1], cosines[0] * sines[1], sines[0]]
        return super().encode_points(np.column_stack(vectors))

    def decode_points(self, coordinates: Array) -> Array:
        x, y, z = super().decode_points(coordinates).T
        return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))


def _compute_sines(degrees: Array) -> Array:
    """Return the sines of angles. The last bit of `np.sin` depends on the platform."""
    radians = (degrees - 360 * np.rint(degrees / 360)) * (math.pi / 180)
    squares = radians * radians
    sines = np.zeros_like(radians)
    for coefficient in reversed(_SINE_COEFFICIENTS):
        sines *= squares
        sines += coefficient
    return np.asarray(sines * radians)
