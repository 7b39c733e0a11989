"""Time hierarchical SuperKMeans, in any interpreter that has it.

Usage: python superkmeans_peer.py points.npy k centers.npy. It prints the seconds.
"""

import sys

import numpy as np
from harness import measure_time
from superkmeans import SuperKMeans


def fit_hierarchically(points, k):
    model = SuperKMeans(n_clusters=k, dimensionality=points.shape[1], hierarchical=True)
    centers = model.train(points)
    model.assign(points, centers)
    return centers


if __name__ == "__main__":
    points_path, k, centers_path = sys.argv[1:]
    points = np.load(points_path)
    seconds, centers = measure_time(lambda: fit_hierarchically(points, int(k)), 1)
    np.save(centers_path, centers)
    print(seconds)
