"""Compiles the common kernels, half in each of two processes.

Left to themselves, the workers of a test run would each compile every kernel at the same time.
"""

import multiprocessing

import genlearn as gl
from tests.support import gaussian_classes, mixed_table


def classical():
    for X, y in (gaussian_classes(), gaussian_classes(holes=0.1), mixed_table(holes=0.1)):
        for model in (gl.NaiveBayes(), gl.GaussianDiscriminant(shared=False)):
            model.fit(X, y).predict_proba(X)


def automatic():
    X, _ = mixed_table(holes=0.1)
    gl.AutoRegressor(random_state=0).fit(X.dropna(subset="length"), "length").predict(X)
    X, _ = gaussian_classes()
    gl.MixtureModel(n_components=2, covariance="VVE", random_state=0).fit(X).anomaly_blame(X)


if __name__ == "__main__":
    context = multiprocessing.get_context("spawn")
    for process in [context.Process(target=job) for job in (classical, automatic)]:
        process.start()
