"""The one path from a source to a fit.

A source that fits in memory is loaded and solved. Any other is summarized in one pass, solved on
the summary, and assigned to the resulting centers in further passes.
"""

from collections.abc import Iterable
from copy import copy
from dataclasses import replace
from functools import partial
from operator import add
from typing import Any, cast

import numpy as np

from pithset.api.fitting import fit_dataset
from pithset.api.stream1d import Stream1D
from pithset.api.streams import Stream
from pithset.data import checks
from pithset.data.items import Items
from pithset.inputs.batches import Batch, Source
from pithset.inputs.dataset import Data, MetricLike, read_dataset
from pithset.inputs.metric_binding import bind_metric
from pithset.inputs.problem import FitOptions, build_problem
from pithset.inputs.sources import create_source
from pithset.metrics.registry import ROAD_METRIC
from pithset.objectives.base import Objective
from pithset.results.clustering import Clustering
from pithset.results.coreset import Coreset
from pithset.results.fit_state import read_previous_fit
from pithset.results.fit_updates import LabelCallback, complete_streamed_fit
from pithset.runtime.threads import use_thread_pool


def fit_data(
    data: Data,
    weights: Any,
    metric: MetricLike,
    n_jobs: int | None,
    previous: Any = None,
    **fields: Any,
) -> Clustering:
    """Fit with the arguments of a public function. `fields` are those of `FitOptions`."""
    options = FitOptions(
        previous=None if previous is None else read_previous_fit(previous), **fields
    )
    data, metric = bind_metric(data, metric, options.medoids)
    with use_thread_pool(n_jobs):
        return fit_source(create_source(data, weights), metric, options)


def should_stream_fit(source: Source, options: FitOptions) -> bool:
    """Decide whether a fit is solved on a summary. Medoids are better chosen among all rows."""
    return source.should_stream(options.find_joint_constraint(), is_inferior=options.medoids)


def fit_source(
    source: Source,
    metric: MetricLike,
    options: FitOptions,
    on_labels: LabelCallback[Clustering] | None = None,
) -> Clustering:
    """Fit the items of `source`. `on_labels` sees the labels of each batch, in order."""
    if should_stream_fit(source, options):
        return complete_streamed_fit(_fit_summary(source, metric, options), source, on_labels)
    fit = fit_dataset(source.load_dataset(metric), options)
    if on_labels is not None:
        on_labels(fit)
    return fit


def summarize_source[AnyStream: (Stream, Stream1D)](
    source: Source, empty_stream: AnyStream
) -> AnyStream:
    """Update a copy of `empty_stream` with each shard, and merge the copies."""
    return cast(
        AnyStream, source.fold_shards(partial(_summarize_shard, empty_stream), _merge_streams)
    )


def _summarize_shard(empty_stream: Any, batches: Iterable[Batch]) -> Any:
    stream = copy(empty_stream)
    for batch in batches:
        stream.update(batch.data, batch.weights)
    return stream.compacted()


def _merge_streams(first: Any, second: Any) -> Any:
    return copy(first).merge(second)


def build_fit_summary(source: Source, metric: MetricLike, options: FitOptions) -> Coreset:
    """Return the summary on which a streamed fit is solved."""
    empty_stream = Stream._create_for_solving(
        checks.check_center_count(options.k),
        metric=metric,
        objective=options.objective,
        outliers=options.outliers,
        seed=options.seed,
        n_jobs=source.n_jobs,
    )
    return summarize_source(source, empty_stream).coreset()


def _fit_summary(source: Source, metric: MetricLike, options: FitOptions) -> Clustering:
    """Return centers for `source`. The labels and the cost are still those of the summary."""
    summary = build_fit_summary(source, metric, options)
    dataset = read_dataset(summary, None, None)
    fit = fit_dataset(dataset, options)
    has_sites = dataset.metric.get_sites() is not None
    has_sites &= not (options.medoids and dataset.metric.name == ROAD_METRIC)
    has_medoids = options.candidates is None and not has_sites
    if has_medoids and fit.center_indices is not None:
        # Convert indices in the summary to rows of the source. The index -1 maps to itself.
        if summary.indices is None or dataset.ids is not None:
            return replace(fit, center_indices=None)
        return replace(fit, center_indices=np.append(summary.indices, -1)[fit.center_indices])
    problem = build_problem(dataset, options)
    if not problem.has_closed_form_solution:
        return fit
    # One more pass gives the exact optimum, such as the mean for k-means with k = 1.
    process_shard = partial(_compute_batch_centers, problem.objective, source.n_jobs)
    batch_centers = Items.concatenate(source.fold_shards(process_shard, add))
    return replace(fit, centers=problem.objective.compute_single_center(batch_centers))


def _compute_batch_centers(
    objective: Objective, n_jobs: int | None, batches: Iterable[Batch]
) -> list[Items]:
    """Return each batch's own center with its weight. Their center is that of all the items."""
    parts = []
    for batch in batches:
        with use_thread_pool(n_jobs):
            dataset = read_dataset(batch.data, batch.weights, objective.metric, allow_all_zero=True)
            if weight := dataset.items.weights.sum():
                center = objective.compute_single_center(dataset.items)
                parts.append(Items(center, np.array([weight])))
    return parts
