"""The public exceptions and warnings."""

_MAX_LISTED_CLIENTS = 10


class InputError(ValueError):
    """The data or an argument is invalid.

    The message names the parameter and its value. This is a subclass of `ValueError`, and the base
    class of `CapacityError` and `UnreachableError`.

    Examples
    --------
    >>> import pithset as ps
    >>> try:
    ...     ps.kmedian([1, 2, 3], k=0)
    ... except ps.InputError as error:
    ...     print(error)
    k must be an integer of at least 1; got k=0
    """


class RowError(InputError):
    """One row of the parameter `name` is invalid. A caller that knows its `label` raises again."""

    def __init__(self, name: str, row: int, reason: str, label: str | None = None) -> None:
        super().__init__(name, row, reason, label)
        self.name = name
        self.row = row
        self.reason = reason
        self.label = label

    def __str__(self) -> str:
        label = f" ({self.label})" if self.label else ""
        return f"row {self.row}{label} of {self.name} {self.reason}"


class FewCentersWarning(UserWarning):
    """A result has fewer than `k` centers, because more would not lower the cost.

    The usual cause is that the data have fewer than `k` distinct points.

    Examples
    --------
    >>> import warnings
    >>> import pithset as ps
    >>> with warnings.catch_warnings(record=True, action="always") as records:
    ...     result = ps.kmedian([1, 1, 5], k=3)
    >>> len(result.centers), records[0].category.__name__
    (2, 'FewCentersWarning')
    """


class CapacityError(InputError):
    """No assignment was found that keeps every center within its capacity.

    Parameters
    ----------
    message : str
        The description of the error.
    is_infeasible : bool, default True
        True if no such assignment exists. False if the search failed, but one may exist.
        It is stored as an attribute.

    Examples
    --------
    >>> import pithset as ps
    >>> try:
    ...     ps.kmedian([0, 1, 2, 3, 4], k=2, capacity=2)
    ... except ps.CapacityError as error:
    ...     print(error.is_infeasible)
    True
    """

    def __init__(self, message: str, is_infeasible: bool = True) -> None:
        super().__init__(message)
        self.is_infeasible = is_infeasible


class UnreachableError(InputError):
    """Some clients have no route to a site or center, or none within a distance limit.

    Parameters
    ----------
    clients : list
        The id, or else the name, or else the row index, of every unreachable client.
    target : str
        What the clients cannot reach, as the message words it, such as "any site".
    is_infeasible : bool, default True
        True if no solution exists. False if other centers might reach the clients.
    limit : str, optional
        The distance limit that the clients exceed, such as "max_distance=50".

    Notes
    -----
    Each parameter is stored as an attribute of the same name.

    Examples
    --------
    >>> import pithset as ps
    >>> try:
    ...     ps.kmedian(ps.Matrix([[1.0], [float("inf")]]), k=1)
    ... except ps.UnreachableError as error:
    ...     print(error.clients, error.is_infeasible)
    [1] True
    """

    def __init__(
        self,
        clients: list[object],
        target: str,
        is_infeasible: bool = True,
        limit: str | None = None,
    ) -> None:
        super().__init__(clients, target)
        self.clients = clients
        self.target = target
        self.limit = limit
        self.is_infeasible = is_infeasible

    def __str__(self) -> str:
        names = ", ".join(map(repr, self.clients[:_MAX_LISTED_CLIENTS]))
        omitted_count = len(self.clients) - _MAX_LISTED_CLIENTS
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        noun, verb = ("clients", "are") if len(self.clients) > 1 else ("client", "is")
        if self.limit is not None:
            return f"{noun} {names}{suffix} {verb} farther than {self.limit} from {self.target}"
        return f"there is no route from {noun} {names}{suffix} to {self.target}"
