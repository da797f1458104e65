"""The held-out log-loss of monotone classifiers, beside that of free ones.

Run as `python -m benchmarks.monotone FOLDER`, where the folder has credit.csv and default.csv.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss

import genlearn as gl

# The target, the signs of the effects on its last class, and how many of five folds are scored.
TABLES = {
    "credit": ("Status", {"Income": 1, "Assets": 1, "Seniority": 1, "Debt": -1, "Amount": -1}, 5),
    "default": ("default", {"LIMIT_BAL": -1, "PAY_0": 1, "PAY_2": 1, "PAY_AMT1": -1}, 2),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, (target, signs, scored) in TABLES.items():
        table = pd.read_csv(Path(sys.argv[1], f"{name}.csv"))
        folds, losses = np.random.default_rng(0).permutation(len(table)) % 5, np.zeros(2)
        for fold in range(scored):
            held = table[folds == fold]
            for at, monotone in enumerate((None, signs)):
                model = gl.AutoClassifier(monotone=monotone, random_state=0)
                model.fit(table[folds != fold], target)
                losses[at] += log_loss(held[target], model.predict_proba(held)) / scored
        free, constrained = losses
        print(f"{name}: free {free:.4f}, monotone {constrained:.4f}, {constrained / free - 1:+.1%}")
