"""What a fit keeps of the options that produced it."""

from dataclasses import fields
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pithset.inputs.previous import PreviousFit
from pithset.inputs.problem import FitOptions
from pithset.inputs.sites import Sites
from pithset.objectives.problem import OpeningCosts

type OptionTexts = tuple[tuple[str, str], ...]  # The name of each option, and its value as text.

_ALWAYS_LISTED = ("objective", "k", "effort", "seed")


class SiteOptions(NamedTuple):
    """The options that give the sites of a baseline their locations and opening costs."""

    candidates: Any
    fixed: Any
    opening_costs: OpeningCosts | None


def describe_options(options: FitOptions, **extra_options: Any) -> OptionTexts:
    """Return the `options` that are neither None nor at their default, with each array's size."""
    values = {}
    for option in fields(options):
        value = getattr(options, option.name)
        is_default = value is option.default or (
            isinstance(value, Real) and value == option.default
        )
        if option.name in _ALWAYS_LISTED or not is_default:
            values[option.name] = value
    if options.seed is None:
        values["seed"] = "random"
    return tuple(
        (name, _describe_value(value))
        for name, value in (values | extra_options).items()
        if value is not None
    )


def _describe_value(value: Any) -> str:
    if isinstance(value, PreviousFit):
        return f"a fit with {len(value.centers):,} centers"
    value = value.locations if isinstance(value, Sites) else value
    if shape := np.shape(value):
        return f"{shape[0]:,} {'row' if len(shape) > 1 else 'value'}{'s' * (shape[0] != 1)}"
    return str(value)
