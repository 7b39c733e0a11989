"""Readers for the public data sets. docs/benchmarks.md lists their sources."""

import csv
import gzip
import re

import numpy as np
import pandas as pd
import skimage.data
from scipy.sparse.csgraph import shortest_path
from scipy.spatial.distance import cdist
from sklearn.datasets import load_sample_image
from sklearn.feature_extraction.text import TfidfVectorizer

import pithset as ps

UNCERTAIN_COLUMNS = {
    "aircraft_destinations": ("lat", "lon"),
    "eight_schools_posterior": ("theta",),
    "geonames_ambiguous_names": ("lat", "lon"),
    "hurdat2_storm_fixes": ("lat", "lon"),
    "weather_station_days": ("temp", "dewp", "humid", "wind_speed"),
}
INSTANCE_PATTERNS = (
    "kmeans/*.gz",
    "weber/*.gz",
    "pmedian/tsplib/*.gz",
    *(f"location/{name}/*.gz" for name in ("cover", "cpmp", "large", "pcenter")),
)


def read_records(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def read_uncertain_items(data_directory, name, columns=("lat", "lon")):
    table = pd.read_parquet(data_directory / "uncertain" / f"{name}.parquet")
    return ps.Uncertain.from_rows(table["id"], table[list(columns)], table.get("prob"))


def read_photo(name):
    """Return an RGB photo that scikit-learn or scikit-image includes."""
    is_in_sklearn = name in ("china", "flower")
    return load_sample_image(f"{name}.jpg") if is_in_sklearn else getattr(skimage.data, name)()


def draw_patches(name, side, count, seed):
    """Return up to `count` distinct square patches of a photo, as float32 rows."""
    windows = np.lib.stride_tricks.sliding_window_view(read_photo(name), (side, side, 3))[:, :, 0]
    drawn = np.random.default_rng(seed).permutation(windows.shape[0] * windows.shape[1])[:count]
    patches = windows[np.unravel_index(np.sort(drawn), windows.shape[:2])]
    return patches.reshape(len(drawn), -1).astype(np.float32)


def read_standardized_flights(data_directory):
    table = pd.read_parquet(data_directory / "points" / "flights_numeric.parquet")
    return np.ascontiguousarray((table - table.mean()) / table.std(), np.float32)


def read_kmeans_points(data_directory, name):
    return np.loadtxt(data_directory / "kmeans" / f"{name}.txt.gz", skiprows=1)


def embed_questions(data_directory):
    """Return unit vectors for the BANKING77 questions, from a model that this downloads."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")).compile()
    session = InferenceSession(hf_hub_download(model, "onnx/model.onnx"))
    vectors = []
    for text in pd.read_csv(data_directory / "text" / "banking77.csv.gz")["text"]:
        ids = np.trim_zeros(np.array(tokenizer.encode(text).ids))[None]  # The padding is 0.
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        vectors.append(session.run(None, inputs)[0][0].sum(axis=0))
    return np.array(vectors) / np.linalg.norm(vectors, axis=1, keepdims=True)


def read_tsp_points(path):
    text = gzip.decompress(path.read_bytes()).decode()
    numbers = text.split("NODE_COORD_SECTION")[1].replace("EOF", "").split()
    return np.array(numbers, float).reshape(-1, 3)[:, 1:]


def read_orlib_instances(data_directory):
    """Yield the name, distances, p and optimum. A repeated edge has its last length."""
    for record in read_records(data_directory / "pmedian" / "orlib_reference.csv"):
        path = data_directory / "pmedian" / "orlib" / f"{record['instance']}.txt.gz"
        rows = np.array(gzip.decompress(path.read_bytes()).split(), int).reshape(-1, 3)
        edges = np.zeros((rows[0, 0], rows[0, 0]))
        for tail, head, length in rows[1:]:
            edges[tail - 1, head - 1] = edges[head - 1, tail - 1] = length
        yield record["instance"], shortest_path(edges), int(record["p"]), float(record["optimum"])


def read_tsplib_instances(data_directory):
    """Yield the name, distances rounded down, p, and the optimal or best known cost."""
    for name in ("rl1304", "pcb3038", "rl5934"):
        points = read_tsp_points(data_directory / "pmedian" / "tsplib" / f"{name}.tsp.gz")
        distances = np.floor(cdist(points, points))
        for record in read_records(data_directory / "pmedian" / "tsplib_reference.csv"):
            if record["instance"] == name and record["distance"] == "floor":
                yield name, distances, int(record["p"]), float(record["value"])


def read_instance_points(path):
    """Return the points and weights of a text instance, in the format of its directory."""
    if path.name.endswith(".tsp.gz"):
        return read_tsp_points(path), None
    text = gzip.decompress(path.read_bytes()).decode("latin-1").strip("\x1a\0 \r\n")
    if path.parent.name == "cover":
        sections = text.split("NODE_COORD_SECTION")[1].split("EOF")[0].split("DEMAND_SECTION")
        coordinates, demands = (np.array(section.split(), float) for section in sections)
        return coordinates.reshape(-1, 2), demands
    values = np.array(text.split(), float)
    rows = values[2:].reshape(-1, 4 if path.parent.name == "cpmp" else int(values[1]))
    return (rows[:, :2], rows[:, 3]) if path.parent.name == "cpmp" else (rows, None)


def read_coordinate_sets(data_directory):
    """Yield the directory, name, data and weights of every data set that has coordinates.

    Latitudes and longitudes count as planar. Of instances that differ only in p, one is read.
    """
    for directory in ("points", "lines", "losses"):
        for path in sorted((data_directory / directory).iterdir()):
            table = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path)
            weights = table["population"].to_numpy() if "lat" in table and "name" in table else None
            pairs = [pair for pair in (["x", "y"], ["lat", "lon"]) if pair[0] in table]
            columns = table[pairs[0]] if pairs else table.select_dtypes("number")
            yield directory, path.stem, columns.to_numpy(float), weights
    yield "points", "flights, standardized", read_standardized_flights(data_directory), None
    for name, columns in UNCERTAIN_COLUMNS.items():
        yield "uncertain", name, read_uncertain_items(data_directory, name, columns), None
    seen_names = set()
    for pattern in INSTANCE_PATTERNS:
        for path in sorted(data_directory.glob(pattern)):
            if (name := re.split(r"[_.]", path.name)[0]) not in seen_names:
                seen_names.add(name)
                yield pattern.split("/")[0], name, *read_instance_points(path)
    for path in sorted(data_directory.glob("roads/*_node.tntp.gz")):
        rows = map(str.split, gzip.decompress(path.read_bytes()).decode().splitlines())
        points = np.array([row[1:3] for row in rows if row and row[0].isdigit()], float)
        yield "roads", path.name.split("_")[0], points, None
    content = gzip.decompress((data_directory / "roads" / "moscow.co.bin.gz").read_bytes())
    yield "roads", "moscow", np.frombuffer(content, "<i4").reshape(-1, 2).astype(float), None
    questions = pd.read_csv(data_directory / "text" / "banking77.csv.gz")["text"]
    yield (
        "text",
        "banking77",
        TfidfVectorizer(max_features=128).fit_transform(questions).toarray(),
        None,
    )


def read_uflp_instances(data_directory):
    """Yield the name, opening costs, service costs of shape (clients, sites), and best value."""
    directory = data_directory / "location" / "uflp"
    for record in read_records(directory / "reference.csv"):
        text = gzip.decompress((directory / f"{record['instance']}.txt.gz").read_bytes()).decode()
        if text.startswith(
            "FILE"
        ):  # Each row has a site's number, its opening cost, and its costs.
            numbers = np.array(text.split("\n", 1)[1].split(), float)
            rows = numbers[3:].reshape(int(numbers[0]), -1)
            opening_costs, costs = rows[:, 1], rows[:, 2:].T
        else:  # The OR-Library's format, whose capacities and demands are not used.
            numbers = np.array(text.replace("capacity", "0").split(), float)
            end = 2 + 2 * int(numbers[0])
            opening_costs = numbers[3:end:2]
            costs = numbers[end:].reshape(int(numbers[1]), -1)[:, 1:]
        yield record["instance"], opening_costs, costs.copy(), float(record["value"])


def read_country_towns(data_directory, country):
    """Return the coordinates and the populations of a country's inhabited places."""
    towns = pd.read_parquet(data_directory / "points" / "geonames_cities500.parquet")
    towns = towns[(towns["country"] == country) & (towns["population"] > 0)]
    return towns[["lat", "lon"]], towns["population"]
