"""Types of libraries that are imported only when used.

A `type` alias is evaluated lazily, so `inspect.signature` works without the import.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import matplotlib.axes
    import pyarrow

type Axes = matplotlib.axes.Axes
type Table = pyarrow.Table
