"""Merge and reduce for cells, which keeps their certificate."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pithset.coresets.cells import CellBuilder, CellMoments
from pithset.coresets.item_reducer import ItemPart, ItemReducer

# Cells of different parts overlap, so each merge coarsens them. Levels are therefore larger than
# the result by this factor, and a leaf has more points than that again.
LEVEL_SIZE_FACTOR = 4
_LEAF_SIZE_FACTOR = 8


@dataclass(frozen=True, eq=False)
class CellReducer(ItemReducer):
    """The `Reducer` for cells. A part without `moments` consists of original points."""

    def compute_leaf_fraction(self, part: ItemPart) -> float:
        factor = LEVEL_SIZE_FACTOR * (_LEAF_SIZE_FACTOR if part.moments is None else 1)
        return len(part.items) / (factor * self.sampling_parameters.size)

    def join_parts(self, parts: Sequence[ItemPart]) -> ItemPart:
        joined = super().join_parts(parts)
        if joined.is_exact:
            return joined
        metric = self.problem.objective.metric
        moments = [
            part.moments or CellMoments.from_points(metric, part.items.locations) for part in parts
        ]
        return replace(joined, moments=CellMoments.concatenate(moments))

    def reduce_part(self, part: ItemPart, level: int) -> ItemPart:
        return self.shrink_part(part, LEVEL_SIZE_FACTOR * self.sampling_parameters.size)

    def shrink_part(self, part: ItemPart, size: int) -> ItemPart:
        """Return at most `size` cells. They have no rows of their own, so `rows` is arbitrary."""
        if len(part.items) <= size:
            return part.copy()
        cells = CellBuilder(self.problem.objective, part.items, part.moments).build_cells(size)
        rows = part.rows[: len(cells.points)].copy()
        return ItemPart(cells.points, rows, is_exact=False, moments=cells.moments)
