"""Load a stream, a coreset or a fit from a `.pith` file."""

from typing import Any

from pithset.api.dynamic_stream import DynamicStream
from pithset.api.stream1d import Stream1D
from pithset.api.streams import Stream
from pithset.inputs.dataset import MetricLike
from pithset.results.cell_coreset import CellCoreset
from pithset.results.comparison import Comparison
from pithset.results.coreset import Coreset
from pithset.results.coreset1d import Coreset1D
from pithset.results.fit_classes import get_result_class
from pithset.results.serialization import Saveable
from pithset.runtime.errors import InputError
from pithset.storage import container
from pithset.storage.atomic import PathLike

_CLASSES_BY_KIND: dict[str, type[Saveable]] = {
    "comparison": Comparison,
    "coreset": Coreset,
    "cells": CellCoreset,
    "coreset1d": Coreset1D,
    "stream": Stream,
    "stream1d": Stream1D,
    "dynamic_stream": DynamicStream,
}
# What parsing raises for a file that passes its checksum but has invalid contents.
_PARSE_ERRORS = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def load(path: PathLike, *, metric: MetricLike = None) -> Any:
    """Read a fit, a coreset or a stream from a ``.pith`` file.

    Loading validates the contents, and never runs code from the file.

    Parameters
    ----------
    path : str or path-like
        A file that a `save` method or the command line wrote.
    metric : Matrix, Graph or callable, optional
        The metric with which the object was made. A file does not store these kinds, so they must
        be passed again to compute distances. A `Matrix` or `Graph` is checked against a stored
        fingerprint.

    Returns
    -------
    Clustering, LineFit, Comparison, Coreset, Coreset1D, Stream, Stream1D or DynamicStream
        The saved object.

    Raises
    ------
    InputError
        If the file is not a valid ``.pith`` file, or was written with another `metric`.
    OSError
        If the file cannot be opened.

    Examples
    --------
    >>> import pithset as ps
    >>> ps.Stream(3).update([[0, 0], [1, 1]]).save("stream.pith")
    >>> ps.load("stream.pith").count
    2
    """
    try:
        record = container.read_record(path)
        if record["kind"] == "fit":
            return get_result_class(record["objective"])._parse_record(record, metric)
        return _CLASSES_BY_KIND[record["kind"]]._parse_record(record, metric)
    except InputError as error:
        if str(error).startswith(str(path)):
            raise
        raise InputError(f"{path}: {error}") from None
    except _PARSE_ERRORS as error:
        raise InputError(f"{path} is not a valid .pith file: {error!r}") from None
