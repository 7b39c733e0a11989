"""The objectives that users choose by name.

Classes are listed by import path, so the command line can list the names without loading Numba.
"""

from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pithset.objectives.base import Objective

OBJECTIVES = {
    "kmedian": "pithset.objectives.kmedian:KMedianObjective",
    "kmeans": "pithset.objectives.kmeans:KMeansObjective",
    "kcenter": "pithset.objectives.kcenter:KCenterObjective",
    "klines": "pithset.objectives.klines:KLinesObjective",
}


@cache
def get_objective_class(name: str) -> type[Objective]:
    """Return the class of the objective `name`, which must be in `OBJECTIVES`."""
    objective_class: type[Objective] = resolve_name(OBJECTIVES[name])
    return objective_class
