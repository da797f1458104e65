"""Printing the figures of several learners on several tables, and their means."""

import itertools

import pandas as pd
from scipy.stats import gmean

from benchmarks.harness import print_table


def cells(values):
    return [f"{value:.4f}" if isinstance(value, float) else value for value in values]


def print_frame(title, frame):
    print_table([title, *frame.columns], map(cells, frame.itertuples()))


def print_comparison(lines):
    """Each line maps "table", "learner" and the figures, "seconds" among them, to their values."""
    first = next(lines)
    shown, kept = itertools.tee(itertools.chain([first], lines))
    print_table(list(first), (cells(line.values()) for line in shown))
    frame = pd.DataFrame(kept).set_index(["learner", "table"])
    means = frame.groupby("learner", sort=False).mean()
    ours = frame.loc[first["learner"]]
    print_frame(f"mean over {len(ours)} tables", means)
    for rival in means.index[1:]:
        ratios = ours / frame.loc[rival]
        ratios.loc["geometric mean"] = gmean(ratios.where(ratios > 0), nan_policy="omit")
        ratios.loc["of the means"] = means.iloc[0] / means.loc[rival]
        # A figure that can be negative has no ratio.
        ratios = ratios.loc[:, ~(frame < 0).any()]
        print_frame(f"{first['learner']} / {rival}", ratios)
