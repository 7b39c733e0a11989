"""The merge tree: a buffer of raw data, and a binary counter of summaries.

Two summaries of one level are joined and reduced to the next, so no row is reduced more than
log n times. Reducing one summary repeatedly would let the error grow without limit.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

# Beyond this count, buffered parts are concatenated: a tiny part's overhead exceeds its data.
_MAX_RECENT_PARTS = 256


class Reducer[Part](Protocol):
    """The operations that a `MergeTree` applies to its parts."""

    def compute_leaf_fraction(self, part: Part) -> float:
        """Return the fraction of a leaf's capacity that the unreduced `part` occupies."""

    def join_parts(self, parts: Sequence[Part]) -> Part:
        """Return the union of `parts`, without loss."""

    def reduce_part(self, part: Part, level: int) -> Part:
        """Return a summary of `part`, for storage at `level`."""


@dataclass(frozen=True, eq=False)
class MergeState[Part]:
    """What a finished summary retains, so that repeated merges do not compound its error.

    `levels` are those of the tree that it was read from, and are empty unless it is a result of
    `merge`. `checksum` identifies the public arrays that they correspond to. `eps` is for 1-D
    summaries: the error that was requested, or 0 if that is unknown.
    """

    levels: Sequence[Part | None] = ()
    checksum: int = 0
    eps: float = 0.0


class MergeTree[Part]:
    """One optional summary per level, and a buffer of parts that are not yet reduced.

    Public methods return a new tree, and parts are immutable, so threads may share both.
    """

    def __init__(self, levels: Sequence[Part | None] = ()) -> None:
        self.levels = tuple(levels)
        self._joined_parts: tuple[Part, ...] = ()
        self._recent_parts: tuple[Part, ...] = ()
        self._buffered_fraction = 0.0

    @property
    def buffer(self) -> list[Part]:
        """The unreduced parts, in order of arrival."""
        return [*self._joined_parts, *self._recent_parts]

    def can_buffer(self, leaf_fraction: float) -> bool:
        """Return whether a part of size `leaf_fraction` fits in the buffer without a reduction."""
        return self._buffered_fraction + leaf_fraction < 1

    def _add_part(self, reducer: Reducer[Part], part: Part) -> None:
        if not self.can_buffer(leaf_fraction := reducer.compute_leaf_fraction(part)):
            leaf = reducer.reduce_part(reducer.join_parts([*self.buffer, part]), 0)
            self._insert_summary(reducer, leaf, 0)
            self._joined_parts = self._recent_parts = ()
            self._buffered_fraction = 0.0
            return
        if len(self._recent_parts) == _MAX_RECENT_PARTS:
            self._joined_parts += (reducer.join_parts(self._recent_parts),)
            self._recent_parts = ()
        self._recent_parts += (part,)
        self._buffered_fraction += leaf_fraction

    def flush_buffer(self, reducer: Reducer[Part]) -> MergeTree[Part]:
        """Return a tree in which the buffer has been reduced to a summary."""
        clone = MergeTree(self.levels)
        if self.buffer:
            clone._insert_summary(
                reducer, reducer.reduce_part(reducer.join_parts(self.buffer), 0), 0
            )
        return clone

    def merge_parts(
        self, reducer: Reducer[Part], levels: Iterable[Part | None], buffer: Iterable[Part]
    ) -> MergeTree[Part]:
        """Return a tree that also holds the summaries in `levels` and the parts in `buffer`."""
        clone = object.__new__(type(self))  # `copy.copy` is slow beside a one-row update.
        vars(clone).update(vars(self))
        for level, part in enumerate(levels):
            if part is not None:
                clone._insert_summary(reducer, part, level)
        for part in buffer:
            clone._add_part(reducer, part)
        return clone

    def get_summaries(self) -> list[Part]:
        """Return the summaries, from the highest level to the lowest."""
        return [part for part in reversed(self.levels) if part is not None]

    def _insert_summary(self, reducer: Reducer[Part], part: Part, level: int) -> None:
        """Store `part` at `level`, carrying upward through occupied levels as in addition."""
        levels = [*self.levels] + [None] * max(0, level - len(self.levels))
        while level < len(levels) and (sibling := levels[level]) is not None:
            levels[level] = None
            level += 1
            part = reducer.reduce_part(reducer.join_parts([sibling, part]), level)
        levels[level : level + 1] = [part]
        self.levels = tuple(levels)
