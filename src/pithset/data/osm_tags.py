"""Interpret the tags of an OpenStreetMap way for a car.

The rules follow the wiki's pages Key:access, Key:oneway and Key:maxspeed.
"""

import re
from collections.abc import Mapping

# The drivable values of `highway`. Their speeds, in km/h, apply where `maxspeed` gives none; the
# wiki defines no worldwide values, so these are typical ones.
CLASS_SPEEDS = {
    "motorway": 110.0,
    "motorway_link": 60.0,
    "trunk": 90.0,
    "trunk_link": 50.0,
    "primary": 70.0,
    "primary_link": 40.0,
    "secondary": 60.0,
    "secondary_link": 40.0,
    "tertiary": 50.0,
    "tertiary_link": 30.0,
    "unclassified": 40.0,
    "road": 30.0,
    "residential": 30.0,
    "service": 15.0,
    "living_street": 10.0,
}
_MODES = ("motorcar", "motor_vehicle", "vehicle")  # A more specific one overrides the later ones.
_DENIED_VALUES = {
    "no",
    "private",
    "permit",
    "agricultural",
    "forestry",
    "emergency",
    "military",
    "psv",
}
_ONEWAY_DIRECTIONS = {
    **dict.fromkeys(("yes", "true", "1"), ("forward",)),
    **dict.fromkeys(("-1", "reverse"), ("backward",)),
    **dict.fromkeys(("no", "false", "0", "alternating"), ("forward", "backward")),
    "reversible": (),  # Neither direction is open at all times.
}
_UNIT_SPEEDS = {"mph": 1.609344, "knots": 1.852}  # In km/h.
_SPEED_PATTERN = re.compile(r"(\d{1,3}(?:\.\d+)?) *(mph|knots|km/h|kmh|kph)?")
_ZONE_PATTERN = re.compile(r"([A-Z]{2})(?:-\w+)?:(?:zone:?(\d{1,3})|(\w+))")
_MPH_COUNTRIES = ("GB", "UK", "US")
_NAMED_SPEEDS = {"none": 130.0, "walk": 5.0}  # In km/h.
_ZONE_SPEEDS = {"urban": 50.0, "rural": 90.0, "living_street": 10.0}  # Typical values, in km/h.


def compute_way_speeds(tags: Mapping[str, str]) -> tuple[float, float]:
    """Return the km/h along the way and against it, or 0 where a car may not drive."""
    if tags.get("highway") not in CLASS_SPEEDS or tags.get("area") == "yes":
        return 0.0, 0.0
    directions = _get_directions(tags)
    forward, backward = (
        _get_speed(tags, direction)
        if direction in directions and _has_access(tags, direction)
        else 0.0
        for direction in ("forward", "backward")
    )
    return forward, backward


def _get_directions(tags: Mapping[str, str]) -> tuple[str, ...]:
    for key in (*(f"oneway:{mode}" for mode in _MODES), "oneway"):
        if (value := tags.get(key)) in _ONEWAY_DIRECTIONS:
            return _ONEWAY_DIRECTIONS[value]
    is_implied = tags.get("junction") in ("roundabout", "circular") or tags["highway"] == "motorway"
    return _ONEWAY_DIRECTIONS["yes" if is_implied else "no"]


def _has_access(tags: Mapping[str, str], direction: str) -> bool:
    for mode in (*_MODES, "access"):
        if value := tags.get(f"{mode}:{direction}") or tags.get(mode):
            return any(part.strip() not in _DENIED_VALUES for part in value.split(";"))
    return tags.get("service") != "emergency_access"


def _get_speed(tags: Mapping[str, str], direction: str) -> float:
    for key in (f"maxspeed:{direction}", "maxspeed"):
        if speeds := [*filter(None, map(_parse_speed, tags.get(key, "").split(";")))]:
            return min(speeds)
    return CLASS_SPEEDS[tags["highway"]]


def _parse_speed(text: str) -> float | None:
    """Return the km/h of one value of `maxspeed`, or None if it is variable or unknown."""
    text = text.strip()
    if match := _SPEED_PATTERN.fullmatch(text):
        return float(match[1]) * _UNIT_SPEEDS.get(match[2], 1.0)
    if match := _ZONE_PATTERN.fullmatch(text):
        if match[2] is None:
            return _ZONE_SPEEDS.get(match[3])
        return float(match[2]) * (_UNIT_SPEEDS["mph"] if match[1] in _MPH_COUNTRIES else 1.0)
    return _NAMED_SPEEDS.get(text)
