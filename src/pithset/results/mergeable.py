"""The merge tree that a finished summary retains, so that repeated merges continue it."""

import zlib
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from pithset.coresets.merge_tree import MergeState
from pithset.results.serialization import Saveable


@dataclass(frozen=True, eq=False, repr=False)
class MergeableSummary[Part](Saveable):
    """The base of `Coreset` and `Coreset1D`."""

    _merge_state: MergeState[Part] = field(kw_only=True, default=MergeState())

    @abstractmethod
    def _get_public_arrays(self) -> list[Any]:
        """Return the arrays that the retained levels correspond to."""

    def _attach_levels(self, levels: Sequence[Part | None], eps: float = 0.0) -> Self:
        return replace(self, _merge_state=MergeState(levels, self._compute_checksum(), eps))

    def _get_levels(self) -> Sequence[Part | None]:
        """Return the levels; none if the user has since edited the summary, as by reweighting."""
        state = self._merge_state
        return state.levels if state.levels and state.checksum == self._compute_checksum() else ()

    def _compute_checksum(self) -> int:
        arrays = self._get_public_arrays()
        return zlib.crc32(b"".join(np.asarray(array).tobytes() for array in arrays))
