"""Passes over a source that evaluate given centers, batch by batch."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from pithset.inputs.batches import Batch, Source
from pithset.inputs.dataset import Dataset
from pithset.inputs.problem import resolve_objective_class
from pithset.objectives.outliers import OutlierSelection, merge_tables
from pithset.results.assignment import Assigner, Assignment, Totals
from pithset.runtime.errors import InputError
from pithset.runtime.kernels import Array
from pithset.runtime.threads import use_thread_pool

type AssignmentCallback = Callable[[Dataset, Assignment], None]


def find_joint_cost(source: Source, objective: str) -> str | None:
    """Name the objective if an item's label and cost would depend on the other batches."""
    if source.is_uncertain and not resolve_objective_class(objective).is_additive:
        return f"objective={objective!r} with uncertain items"
    return None


def select_source_outliers(source: Source, assigners: Sequence[Assigner]) -> list[Assigner]:
    """Give each assigner that allows outliers its `selection`. They share their passes."""
    assigners = [
        replace(assigner, selection=OutlierSelection(assigner.outliers))
        if assigner.outliers
        else assigner
        for assigner in assigners
    ]
    while pending := {
        index: assigner
        for index, assigner in enumerate(assigners)
        if assigner.selection and not assigner.selection.is_complete
    }:
        tables = source.fold_shards(partial(_scan_shard, pending, source.n_jobs), _merge_scans)
        for index, assigner in pending.items():
            assert assigner.selection is not None
            selection = assigner.selection.advance_state(tables.get(index, np.empty((0, 2))))
            assigners[index] = replace(assigner, selection=selection)
    return assigners


def _scan_shard(
    assigners: dict[int, Assigner], n_jobs: int | None, batches: Iterable[Batch]
) -> dict[int, Array]:
    """Return, by the index of each assigner, the table that advances its outlier selection."""
    tables: dict[int, Array] = {}
    for batch in batches:
        with use_thread_pool(n_jobs):
            dataset = next(iter(assigners.values())).read_batch(batch)
            for index, assigner in assigners.items():
                assert assigner.selection is not None
                costs = assigner.get_selectable_costs(assigner.evaluate_centers(dataset))
                weights = dataset.items.weights
                table = assigner.selection.scan_batch(costs, weights, batch.index_in_source)
                tables[index] = merge_tables(tables.get(index, table[:0]), table)
    return tables


def _merge_scans(first: dict[int, Array], second: dict[int, Array]) -> dict[int, Array]:
    if not (first and second):  # A shard without rows has no tables.
        return first or second
    return {index: merge_tables(table, second[index]) for index, table in first.items()}


def compute_source_costs(source: Source, assigners: Sequence[Assigner]) -> list[float]:
    """Return the cost under each assigner. All must have the same metric and objective."""
    combine_costs = resolve_objective_class(assigners[0].objective).combine_costs
    process_shard = partial(
        _compute_shard_costs, select_source_outliers(source, assigners), source.n_jobs
    )
    *costs, weight = map(float, source.fold_shards(process_shard, combine_costs))
    if weight == 0:
        raise InputError("the data have no rows of positive weight")
    return costs


def _compute_shard_costs(
    assigners: Sequence[Assigner], n_jobs: int | None, batches: Iterable[Batch]
) -> Array:
    """Return the cost under each assigner, then a value that is 0 only if all weights are."""
    combine_costs = resolve_objective_class(assigners[0].objective).combine_costs
    totals = np.zeros(len(assigners) + 1)
    for batch in batches:
        with use_thread_pool(n_jobs):
            dataset = assigners[0].read_batch(batch)
            costs = [
                assigner.compute_cost(dataset, batch.index_in_source) for assigner in assigners
            ]
        totals = combine_costs(totals, np.append(costs, dataset.items.weights.max()))
    return totals


def compute_source_totals(
    source: Source, assigner: Assigner, on_batch: AssignmentCallback | None
) -> Totals:
    """Assign every batch, and keep only the totals. `on_batch` sees each batch's labels."""
    process_shard = partial(_assign_shard, assigner, on_batch, source.n_jobs)
    totals: Totals | None = source.fold_shards(
        process_shard, partial(_merge_totals, assigner.objective)
    )
    if totals is None:
        raise InputError("the data have no rows")
    return totals


def _assign_shard(
    assigner: Assigner,
    on_batch: AssignmentCallback | None,
    n_jobs: int | None,
    batches: Iterable[Batch],
) -> Totals | None:
    # As a function, this frees a batch's labels before the next batch is read.
    def assign_batch(batch: Batch) -> Totals:
        with use_thread_pool(n_jobs):
            dataset = assigner.read_batch(batch)
            assignment = assigner.assign_items(dataset, batch.index_in_source)
        if on_batch is not None:
            on_batch(dataset, assignment)
        return assignment.totals

    totals = None
    for batch in batches:
        totals = _merge_totals(assigner.objective, totals, assign_batch(batch))
    return totals


def _merge_totals(objective: str, first: Totals | None, second: Totals | None) -> Totals | None:
    if first is None or second is None:
        return first or second
    item_counts = (totals.statistics.counts.sum() for totals in (first, second))
    return Totals(
        float(resolve_objective_class(objective).combine_costs(first.cost, second.cost)),
        first.statistics + second.statistics,
        first.spans and second.spans and first.spans + second.spans,
        first.preview.merge_with(second.preview, *item_counts),
        min(first.min_outlier_cost, second.min_outlier_cost),
    )
