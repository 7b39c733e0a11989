"""Shrink a huge data set to a small weighted summary, a coreset, and solve problems on it.

Clustering
    `kmedian`, `kmedoids`, `kmeans`, `kcenter` and `klines` return a `Clustering`. `cost` evaluates
    any centers, `cost_curve` helps to choose k, and `lower_bound` bounds the k-median optimum.
Coresets
    `coreset` returns a `Coreset`, which can be passed in place of the data. `distortion` measures
    its error.
Univariate data
    `coreset1d` returns a `Coreset1D`, which preserves the sum of every function in a family, such
    as the convex ones. `worst_error` and `worst_case` check a summary from any source.
Large data
    `Stream` and `Stream1D` summarize data batch by batch, and `DynamicStream` also deletes rows.
    `merge` combines summaries, and `load` reads what a `save` method wrote. The clustering and
    coreset functions, except `kcenter` and `distortion`, also accept Dask collections.
Inputs
    An *item* is a point, or a probability distribution over locations (`Uncertain`; see also
    `medians` and `emd`). `Weighted` attaches weights. `Matrix` and `Graph` supply distances that
    do not come from coordinates. Invalid input raises `InputError`.

A guarantee is *certified* if it is proved for the returned result, *probabilistic* if it is proved
to hold with a stated probability, and *empirical* if it was only measured.

`pithset.sklearn` has scikit-learn estimators, and the ``pithset`` command works on files. The first
call of each kind compiles its kernels, which takes seconds; the compiled code is cached on disk.

Examples
--------
>>> import pithset as ps
>>> fit = ps.kmedoids([0, 1, 2, 10, 11, 12], 2)
>>> sorted(fit.centers.ravel().tolist()), fit.cost
([1.0, 11.0], 4.0)
"""

import lazy_loader

__version__ = "0.1.0"

# Numba is slow to import, so each name of __init__.pyi is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
