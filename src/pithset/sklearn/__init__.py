"""scikit-learn estimators for k-median, k-means, k-medoids and k-lines."""

from pithset.runtime.extras import import_optional

import_optional("sklearn", "sklearn")

from pithset.sklearn.free_centers import KLines, KMeans, KMedian  # noqa: E402
from pithset.sklearn.medoids import KMedoids  # noqa: E402

__all__ = ["KLines", "KMeans", "KMedian", "KMedoids"]
