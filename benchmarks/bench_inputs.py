"""Inputs other than float arrays: files, sparse rows and small number types."""

import compileall
import subprocess
import sys
import tracemalloc
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import kmedoids
import numpy as np
import pandas as pd
import pyarrow as pa
from harness import check_target, measure_time, print_header, print_row, run_benchmarks
from pyarrow import csv, parquet
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_distances
from workloads import generate_mixture

import pithset as ps
from pithset.storage.chunks import NumberColumn
from pithset.storage.format_detection import TableOpener

PEER_SCRIPT = """
import sys, faiss, pandas
points = pandas.read_csv(sys.argv[1]).to_numpy("float32")
model = faiss.Kmeans(points.shape[1], 15)
model.train(points)
model.index.search(points, 1)
"""


def run_python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def read_coordinates(path):
    table = TableOpener(path.parent).open(str(path))
    chunks = table.read_chunks([NumberColumn("x"), NumberColumn("y")])
    return sum(len(chunk.numbers) for chunk in chunks)


def benchmark_reading():
    """Read and validate two columns of ten million rows, beside DuckDB's plain read."""
    points = generate_mixture(10_000_000, 2, 20)[0].astype(float).round(5)
    table = pa.table({"x": points[:, 0], "y": points[:, 1]})
    names = pa.array([f"shop {index}, north" for index in range(1000)])
    named_table = table.add_column(0, "name", names.take(np.arange(len(table)) % len(names)))
    print_header("Reading 10 million rows", "file", "seconds", "DuckDB")
    with TemporaryDirectory() as directory:
        for name, write, contents in (
            ("numbers.csv", csv.write_csv, table),
            ("quoted.csv", csv.write_csv, named_table),
            ("numbers.parquet", parquet.write_table, table),
        ):
            write(contents, path := Path(directory, name))
            seconds = measure_time(lambda: read_coordinates(path))[0]
            query = f"SELECT sum(x), sum(y) FROM '{path}'"
            peer_seconds = measure_time(lambda: duckdb.sql(query).fetchall())[0]
            print_row(name, f"{seconds:.2f}", f"{peer_seconds:.2f}")


def benchmark_command():
    """Time whole commands: a long file beside a pandas and faiss script, and two wide files."""
    compileall.compile_dir(Path(ps.__file__).parent, quiet=1)  # As pip does for the peers.
    with TemporaryDirectory() as directory:
        path = Path(directory, "points.csv")
        points = generate_mixture(500_000, 4, 15)[0]
        pd.DataFrame(points, columns=list("abcd")).to_csv(path, index=False)
        seconds = measure_time(lambda: run_python("-m", "pithset", "cluster", path, "-k", 15), 6)[0]
        peer_seconds = measure_time(lambda: run_python("-c", PEER_SCRIPT, path), 6)[0]
        name = f"500,000 CSV rows ({seconds:.2f} s) over pandas and faiss"
        check_target(name, seconds / peer_seconds, maximum=1.3)
        rows = np.random.default_rng(0).random((20, 100_000))
        pd.DataFrame(rows[:, :5000]).add_prefix("f").to_csv(path, index=False)
        np.save(path.with_suffix(".npy"), rows)
        for suffix, column_count in (".csv", 5000), (".npy", 100_000):
            arguments = ("-m", "pithset", "cluster", path.with_suffix(suffix), "-k", 2)
            seconds = measure_time(lambda: run_python(*arguments))[0]
            check_target(f"seconds for {column_count:,} {suffix} columns", seconds, maximum=5)


def benchmark_tfidf(data_directory):
    """Choose cosine medoids of texts. These inputs set the parameters of the site screening."""
    texts = pd.read_csv(data_directory / "text" / "banking77.csv.gz")["text"]
    print_header(
        "Cosine medoids of TF-IDF rows", "features", "k", "seconds", "time ratio", "cost ratio"
    )
    ratios = []
    for name, options, k in (
        ("words", {}, 60),
        ("word pairs", {"ngram_range": (1, 2), "min_df": 2}, 35),
        ("without stop words", {"stop_words": "english"}, 150),
        ("binary, without stop words", {"stop_words": "english", "binary": True, "min_df": 3}, 90),
    ):
        rows = TfidfVectorizer(dtype=np.float32, **options).fit_transform(texts)
        seconds, fit = measure_time(lambda: ps.kmedoids(rows, k, metric="cosine"))
        peer_seconds, peer = measure_time(
            lambda: kmedoids.fasterpam(cosine_distances(rows), k, random_state=0), 1
        )
        ratios.append((seconds / peer_seconds, fit.cost / peer.loss))
        print_row(name, k, f"{seconds:.2f}", f"{ratios[-1][0]:.2f}", f"{ratios[-1][1]:.4f}")
    check_target("time over FasterPAM with its matrix, k = 60", ratios[0][0], maximum=0.25)
    check_target("cost over FasterPAM's, k = 60", ratios[0][1], maximum=1.005)


def benchmark_small_types():
    """Measure the memory that a fit allocates, as a multiple of the input's."""
    for shape, k, dtype in (
        ((2_000_000, 64), 20, np.uint8),
        ((260_000, 192), 64, np.uint8),
        ((1_000_000, 128), 50, np.float16),
    ):
        points = (8 * generate_mixture(*shape, k)[0] + 128).clip(0, 255).astype(dtype)
        for solve in ps.kmeans, ps.kmedoids:
            seconds = measure_time(lambda: solve(points, k), 1)[0]
            tracemalloc.start()
            solve(points, k)
            peak_bytes = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            name = f"extra memory of {solve.__name__}, {shape} {points.dtype} ({seconds:.2f} s)"
            check_target(name, peak_bytes / points.nbytes, maximum=1.5)


if __name__ == "__main__":
    run_benchmarks(benchmark_reading, benchmark_command, benchmark_tfidf, benchmark_small_types)
