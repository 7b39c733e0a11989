"""Angles and durations in text."""

import numpy as np
import pyarrow as pa
import pytest

from pithset.storage.number_parsing import parse_angles, parse_durations

LATITUDES = {
    "48.5 N": 48.5,
    "s 12,25": -12.25,
    "48°30'36\"N": 48.51,
    "48° 30.6′ S": -48.51,  # noqa: RUF001
    "-0 30 36": -0.51,
    "48:30:36": 48.51,
    "48.5°": 48.5,
    "48.5 E": -np.inf,
    "-48.5 S": -np.inf,
    "48 61 00": -np.inf,
    "48.5 30": -np.inf,
    "north": -np.inf,
}
DURATIONS = {"0:05:30": 330, "26:00:00": 93_600, "1 days 00:00:01.5": 86_401.5, "5:30": -np.inf}


def test_parse_angles_reads_each_notation():
    assert parse_angles("NS", pa.array(LATITUDES)) == pytest.approx(list(LATITUDES.values()))


def test_parse_durations_returns_seconds():
    assert parse_durations(pa.array(DURATIONS)).tolist() == list(DURATIONS.values())
