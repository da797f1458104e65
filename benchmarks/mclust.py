"""The search over covariance forms and components, against the default of R's Mclust.

python -m benchmarks.mclust [wine] [large]

Needs Rscript with mclust (Debian's r-cran-mclust). Times are those of the processor, without
starting either language or reading the table.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine

import genlearn as gl
from benchmarks.harness import duration, print_machine, print_table

MCLUST = """
suppressMessages(library(mclust))
x <- as.matrix(read.csv(commandArgs(TRUE)[1], header = FALSE))
set.seed(0)
took <- system.time(fit <- Mclust(x, verbose = FALSE))
cat(took[["user.self"]] + took[["sys.self"]], fit$modelName, fit$G, sprintf("%.3f", -fit$bic))
"""


def wine():
    return load_wine().data


def large(n=10_000, d=10, k=5):
    """Overlapping clusters of unequal sizes, each with a covariance of its own."""
    rng = np.random.default_rng(0)
    y = rng.choice(k, n, p=rng.dirichlet(np.full(k, 5.0)))
    mixing = np.eye(d) + rng.normal(size=(k, d, d)) / (2 * np.sqrt(d))
    noise = np.einsum("nab,nb->na", mixing[y], rng.normal(size=(n, d)))
    return 1.2 * rng.normal(size=(k, d))[y] + noise


def theirs(X):
    with tempfile.TemporaryDirectory() as folder:
        np.savetxt(path := Path(folder, "rows.csv"), X, delimiter=",")
        command = ["Rscript", "-e", MCLUST, path]
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
        answer = subprocess.run(command, check=True, capture_output=True, env=environment)
    seconds, form, k, bic = answer.stdout.decode().split()
    return float(seconds), f"{form}, {k}", float(bic)


def ours(X):
    times = []
    # The first fit also loads the kernels, and the median leaves it out.
    for seed in range(5):
        began = time.process_time()
        model = gl.MixtureModel(covariance="auto", random_state=seed, n_threads=1).fit(X)
        times.append(time.process_time() - began)
    choice = f"{model.covariance_form_}, {model.n_components_}"
    return statistics.median(times), choice, model.bic(X)


def row(X):
    (own, choice, bic), (peer, peer_choice, peer_bic) = ours(X), theirs(X)
    times = duration(own), duration(peer), f"{peer / own:.1f}x"
    return [
        "{:,} x {}".format(*X.shape),
        *times,
        f"{choice}: {bic:.1f}",
        f"{peer_choice}: {peer_bic:.1f}",
    ]


if __name__ == "__main__":
    tables = {"wine": wine, "large": large}
    print_machine()
    header = ["table", "genlearn", "Mclust", "ratio", "form, components: BIC", "Mclust's"]
    print_table(header, (row(tables[name]()) for name in sys.argv[1:] or tables))
