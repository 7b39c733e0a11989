"""The merging and thread safety that `Stream` and `Stream1D` share."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Any, Self

from pithset.coresets.merge_tree import MergeTree, Reducer
from pithset.results.serialization import Saveable
from pithset.runtime.errors import InputError
from pithset.runtime.locks import get_lock
from pithset.runtime.threads import resolve_thread_count, use_thread_pool

MAX_COUNT = 2**62  # Keeps the row indices of a loaded stream within int64.


class BaseStream[Part](Saveable, ABC):
    """A merge tree of summaries that threads can share.

    A writer holds the stream's lock, and commits all attributes in one `dict.update`. A shallow
    copy is therefore a consistent snapshot, even after an interrupt or a fork. Readers work on a
    snapshot without a lock. No call holds the locks of two shared streams, so none can deadlock.
    """

    def __init__(self, n_jobs: int | None) -> None:
        resolve_thread_count(n_jobs)  # Raises if `n_jobs` is invalid.
        self.n_jobs = n_jobs
        self.count = 0
        self._tree: MergeTree[Part] = MergeTree()

    @property
    def is_empty(self) -> bool:
        """Whether the stream has seen no data of positive weight."""
        return not (self._tree.get_summaries() or self._tree.buffer)

    def merge(self, other: Self) -> Self:
        """Add all data that another stream has seen to this stream.

        Parameters
        ----------
        other : Stream or Stream1D
            A stream of the same class and parameters, apart from `seed` and `n_jobs`. It is not
            modified. Data that both streams have seen count twice.

        Returns
        -------
        Stream or Stream1D
            This stream.

        Raises
        ------
        InputError
            If `other` is this stream, or differs in its class, parameters or columns.

        Examples
        --------
        >>> import pithset as ps
        >>> monday = ps.Stream(2).update([[0, 0], [1, 1]])
        >>> tuesday = ps.Stream(2).update([[5, 5]])
        >>> monday.merge(tuesday).count
        3
        """
        if other is self:
            raise InputError("cannot merge a stream with itself: every row would count twice")
        if type(other) is not type(self):
            raise InputError(f"cannot merge a {type(other).__name__} into a {type(self).__name__}")
        other = copy(other)
        with get_lock(self):
            check_same_traits(self._get_merge_traits(), other._get_merge_traits())
            if other.count:
                clone = copy(self)
                clone._adopt_schema(other)
                levels = [part and self._offset_part(part) for part in other._tree.levels]
                buffer = map(self._offset_part, other._tree.buffer)
                with use_thread_pool(self.n_jobs):
                    clone._tree = clone._tree.merge_parts(clone._part_reducer, levels, buffer)
                clone.count += other.count
                vars(self).update(vars(clone))
        return self

    def compacted(self) -> Self:
        """Return a copy in which the buffered rows are summarized. `save` writes this form.

        Returns
        -------
        Stream or Stream1D
            An independent stream. Compact a stream before sending it to another process.

        Examples
        --------
        >>> import pithset as ps
        >>> ps.Stream1D("convex").update(range(1000)).compacted().count
        1000
        """
        clone = copy(self)
        if clone._tree.buffer:
            with use_thread_pool(self.n_jobs):
                clone._tree = clone._tree.flush_buffer(clone._part_reducer)
        return clone

    @property
    @abstractmethod
    def _part_reducer(self) -> Reducer[Part]:
        """The object that joins and reduces the parts of the tree."""

    @abstractmethod
    def _get_merge_traits(self) -> dict[str, Any]:
        """Return what must agree for two streams to merge, with None for an unknown value."""

    @abstractmethod
    def _adopt_schema(self, other: Self) -> None:
        """Copy what `other` has learned from its data, such as column names."""

    def _offset_part(self, part: Part) -> Part:
        """Return a part of another stream, with its rows numbered after those of this stream."""
        return part

    def _extend_tree(self, reducer: Reducer[Part], parts: list[Part]) -> MergeTree[Part]:
        """Return a new tree that also holds `parts`. Buffering alone needs no thread pool."""
        if len(parts) == 1 and self._tree.can_buffer(reducer.compute_leaf_fraction(parts[0])):
            return self._tree.merge_parts(reducer, [], parts)
        with use_thread_pool(self.n_jobs):
            return self._tree.merge_parts(reducer, [], parts)

    def _join_levels(self) -> Part:
        """Return the union of the levels of a compacted stream."""
        if self.is_empty:
            raise InputError("the stream is empty: it has seen no data of positive weight")
        return self._part_reducer.join_parts(self._tree.get_summaries())

    def __getstate__(self) -> dict[str, Any]:
        # Copying the dict is atomic, whereas pickling it could interleave with an update.
        return vars(self).copy()


def check_same_traits(expected: dict[str, Any], actual: dict[str, Any]) -> None:
    """Raise for the first key of `expected` whose values differ. None matches any value."""
    for name, value in expected.items():
        if None not in (value, actual[name]) and value != actual[name]:
            raise InputError(f"cannot merge: {name} differs, {value!r} against {actual[name]!r}")


def has_no_rows(batch: Any) -> bool:
    return getattr(batch, "shape", (1,))[:1] == (0,) or (isinstance(batch, list) and not batch)
