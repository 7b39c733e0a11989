"""The Matplotlib figures of results."""

import io
import xml.etree.ElementTree as ET
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from reference import generate_points, generate_uncertain_items

import pithset as ps

PARETO_VALUES = np.random.default_rng(0).pareto(2, 5000)


def render_plot(result):
    ax = result.plot(Figure().subplots())
    ax.figure.savefig(io.BytesIO())
    return ax


def test_map_across_antimeridian_is_contiguous_and_to_scale():
    points = np.random.default_rng(0).normal([60, 180], 1, (500, 2))
    points[:, 1] = (points[:, 1] + 180) % 360 - 180
    ax = render_plot(ps.kmedian(points, 3, metric="haversine"))
    assert np.ptp(ax.get_xlim()) < 10
    assert ax.get_aspect() == pytest.approx(2, rel=0.05)


@pytest.mark.parametrize("dimension", [1, 2, 5], ids="d={}".format)
@pytest.mark.parametrize(
    "generate_data",
    [partial(generate_points, 100_000), partial(generate_uncertain_items, 20_000)],
    ids=["points", "uncertain"],
)
def test_plot_shows_sample_of_items_and_all_centers(generate_data, dimension):
    ax = render_plot(ps.kmedian(generate_data(dimension=dimension), 5))
    assert 5000 < len(ax.collections[0].get_offsets()) < 12_000
    assert len(ax.collections[-1].get_offsets()) == 5


def test_column_names_are_not_parsed_as_mathtext():
    frame = pd.DataFrame(generate_points(50), columns=[r"$\oops$", "y"])
    assert render_plot(ps.klines(frame, 2)).get_xlabel() == r"$\oops$"


def test_cost_curve_plot_has_one_point_per_k():
    ax = render_plot(ps.cost_curve(PARETO_VALUES, [1, 2, 3]))
    assert ax.lines[0].get_xdata().tolist() == [1, 2, 3]


def test_matrix_fit_plot_has_one_bar_per_center():
    assert len(render_plot(ps.kmedian(ps.Matrix(1 - np.eye(4)), 2)).patches) == 2


@pytest.mark.parametrize(("family", "band_count"), [("monotone", 1), ("convex", 1), ("concave", 0)])
def test_coreset1d_plot_has_error_band_if_family_certifies_tail(family, band_count):
    assert len(render_plot(ps.coreset1d(PARETO_VALUES, family)).collections) == band_count


def test_control_characters_in_labels_are_escaped():
    frame = pd.DataFrame({"a\x00\x1b": [0, 1, 5], "é\uffff": [0, 2, 3]})
    svg = io.BytesIO()
    ps.kmedian(frame, 2).plot(ax := Figure().subplots())
    ax.figure.savefig(svg, format="svg")
    assert ET.fromstring(svg.getvalue()).tag.endswith("svg")
    assert (ax.get_xlabel(), ax.get_ylabel()) == (r"a\x00\x1b", r"é\uffff")
