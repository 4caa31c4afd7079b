"""Feeds damaged files and options to their parsers: mutating.py COUNT [SEED].

Each must be read, or refused with an `InputError`, within a cap on time and memory. The faults are
printed as JSON, and their inputs stay in the working directory.
"""

import gzip
import json
import random
import re
import resource
import signal
import sys
import traceback
import warnings
from compression import zstd
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import io, sparse

from mpiqdcsg import InputError, build_network
from mpiqdcsg.engine.start import read_earlier
from mpiqdcsg.options import read
from mpiqdcsg.problems.linear import load
from mpiqdcsg.reporting.choices import OPTIONS
from mpiqdcsg.settings.catalogue import options
from mpiqdcsg.transport import Comm, Partition

SECONDS, BYTES = 20, 4 << 30
TOKENS = [
    *b"\" ' , ; [ ] { } ( ) < > # % @ : - . ? NA nan inf -1 0 1e999 99999999 999999999999".split(),
    *(b"\n", b"\r", b"\t", b" ", b"\0", b"\xff\xfe", b"\xe2\x88\x92", b"[" * 3000, b"9" * 5000),
]


def write_samples():
    rng = np.random.default_rng(0)
    X, y, graph = rng.normal(size=(12, 2)).round(2), np.arange(12) % 2, nx.wheel_graph(5)
    frame = pd.DataFrame({"a": X[:, 0], "kind": [*"abc" * 4], "y": y})
    frame.insert(0, "day", pd.date_range("2020-01-13", periods=12))
    frame.to_csv("data.csv", index=False)
    frame.to_csv("data-de.csv", sep=";", decimal=",", date_format="%d.%m.%Y", encoding="utf-16")
    frame.to_excel("data.xlsx", index=False)
    frame.to_parquet("data.parquet", compression=None)
    Path("data.csv.gz").write_bytes(gzip.compress(Path("data.csv").read_bytes()))
    Path("data.csv.zst").write_bytes(zstd.compress(Path("data.csv").read_bytes()))
    Path("data.svm").write_text(
        "".join(f"{c} 1:{a} 3:{b}\n" for (a, b), c in zip(X, y, strict=True))
    )
    head = "@relation r\n@attribute a numeric\n@attribute y {u,v}\n@data\n"
    Path("data.arff").write_text(head + "".join(f"{a},{'uv'[a > 0]}\n" for a in X[:, 0].tolist()))
    np.savez("data.npz", X=X, y=y)
    io.savemat("data.mat", {"X": sparse.csc_array(X), "y": y})
    np.savez("start.npz", answer=X[0], names=np.array(["a", "b"]))
    for suffix in ("gml", "graphml", "gexf", "adjlist", "edgelist", "graph6", "pajek"):
        getattr(nx, f"write_{suffix}")(graph, f"graph.{suffix}")
    Path("graph.json").write_text(json.dumps(nx.node_link_data(graph, edges="edges")))
    nx.to_pandas_adjacency(graph).to_csv("graph.csv")
    io.mmwrite("graph.mtx", nx.adjacency_matrix(graph))
    io.savemat("graph.mat", {"A": nx.adjacency_matrix(graph).astype(float)})
    sparse.save_npz("graph.npz", nx.adjacency_matrix(graph), compressed=False)


def mutated(content, draw):
    for _ in range(draw.choice([1, 1, 2, 5])):
        at, length = draw.randrange(len(content) + 1), draw.choice([0, 1, 1, 4, 30, 10**6])
        start = draw.randrange(len(content) + 1)
        new = draw.choice([b"", draw.randbytes(1), draw.choice(TOKENS), content[start:][:40]])
        if draw.random() < 0.3 and (numbers := list(re.finditer(rb"\d+", content))):
            at, end = draw.choice(numbers).span()
            length, new = end - at, draw.choice(TOKENS)
        content = content[:at] + new + content[at + (length if draw.random() < 0.5 else len(new)) :]
    return content


def too_slow(*_):
    sys.exit(f"over {SECONDS} s")


def main(count, seed):
    warnings.simplefilter("ignore")
    write_samples()
    partition, draw, faults = Partition(Comm.alone(), np.arange(1)), random.Random(seed), []
    parsers = {
        "data": lambda path: load(partition, ["0"], data=path),
        "graph": build_network,
        "start": lambda path: read_earlier(path, 2),
    }
    resource.setrlimit(resource.RLIMIT_AS, (BYTES, BYTES))
    signal.signal(signal.SIGALRM, too_slow)

    def attempt(name, parse, *arguments):
        signal.alarm(SECONDS)
        try:
            parse(*arguments)
        except InputError:
            pass
        except Exception, SystemExit:
            faults.append([name, traceback.format_exc(-2)])
        signal.alarm(0)

    for sample in sorted(path for kind in parsers for path in Path().glob(f"{kind}*.*")):
        parse, content = parsers[re.match("[a-z]+", sample.name)[0]], sample.read_bytes()
        parse(str(sample))
        for number in range(count // 5 if sample.suffix == ".mat" else count):  # each takes 0.3 s
            (folder := Path(str(number))).mkdir(exist_ok=True)
            (path := folder / sample.name).write_bytes(mutated(content, draw))
            attempt(str(path), parse, str(path))
    for name, option in (options() | OPTIONS).items():
        for _ in range(count):
            usual = draw.choice([b"0.5", b"3", b"0,inf", b"10Mbit/s", b"1h30m", b"5:3,9:4", b"a=b"])
            text = mutated(usual, draw).decode(errors="replace")
            attempt(f"{name}={text!r:.80}", read, name, option, text)
    print(json.dumps(faults))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0)
