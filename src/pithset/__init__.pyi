from . import instances, partitions
from .api.clustering import kmeans, kmedian, kmedoids
from .api.coresets import coreset, distortion
from .api.cost_curve import cost_curve
from .api.costs import cost, medians
from .api.covering import solve_covering
from .api.dynamic_stream import DynamicStream
from .api.emd import emd
from .api.kcenter import kcenter
from .api.klines import klines
from .api.loading import load
from .api.lower_bound import lower_bound
from .api.merging import merge
from .api.stream1d import Stream1D
from .api.streams import Stream
from .api.univariate import coreset1d, worst_case, worst_error
from .data.uncertain import Uncertain, Weighted
from .metrics.graph import Graph
from .metrics.matrix import Matrix
from .metrics.pairwise import PairwiseMetric
from .results.clustering import Clustering
from .results.comparison import Comparison
from .results.coreset import Coreset
from .results.coreset1d import Coreset1D, Estimate
from .results.cost_curve import CostCurve
from .results.covering import Covering
from .results.line_fit import LineFit
from .runtime.errors import CapacityError, FewCentersWarning, InputError, UnreachableError
from .univariate.certificate import WorstCase

__version__: str
__all__ = [
    "CapacityError",
    "Clustering",
    "Comparison",
    "Coreset",
    "Coreset1D",
    "CostCurve",
    "Covering",
    "DynamicStream",
    "Estimate",
    "FewCentersWarning",
    "Graph",
    "InputError",
    "LineFit",
    "Matrix",
    "PairwiseMetric",
    "Stream",
    "Stream1D",
    "Uncertain",
    "UnreachableError",
    "Weighted",
    "WorstCase",
    "coreset",
    "coreset1d",
    "cost",
    "cost_curve",
    "distortion",
    "emd",
    "instances",
    "kcenter",
    "klines",
    "kmeans",
    "kmedian",
    "kmedoids",
    "load",
    "lower_bound",
    "medians",
    "merge",
    "partitions",
    "solve_covering",
    "worst_case",
    "worst_error",
]
