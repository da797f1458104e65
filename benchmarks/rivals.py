"""What a careful user would run in genlearn's place. Tables are pandas frames, on one thread."""

import lightgbm
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

LIGHTGBM = {"verbose": -1, "n_jobs": 1, "random_state": 0, "reg_lambda": 1}


def numeric(table):
    return table.dtypes.map(pd.api.types.is_float_dtype).to_numpy(bool)


def as_matrix(table):
    """Categories become their codes, and missing cells NaN."""
    coded = table.apply(lambda x: x if x.dtype == float else x.cat.codes.where(x.notna()))
    return coded.to_numpy(float, copy=True)


def as_frame(matrix, like):
    frame = pd.DataFrame(matrix, columns=like.columns)
    for name in like.columns[~numeric(like)]:
        frame[name] = pd.Categorical.from_codes(
            frame[name].fillna(-1).astype(int), dtype=like[name].dtype
        )
    return frame


def masked(table, share, rng):
    return table.where(rng.random(table.shape) >= share)


def boosted(estimator, X, y, masked_copies=0, **options):
    """LightGBM, stopped early on the first seventh of the rows."""
    rng, split, sets = np.random.default_rng(1), len(X) // 7, []
    for rows in (slice(split, None), slice(split)):
        copies = [X[rows]] + [masked(X[rows], 0.3, rng) for _ in range(masked_copies)]
        sets.append((pd.concat(copies), np.tile(y[rows], len(copies))))
    settings = {"n_estimators": 1000, "learning_rate": 0.06, "colsample_bytree": 0.8}
    stopping = lightgbm.early_stopping(30, verbose=False)
    model = estimator(**settings | LIGHTGBM | options)
    return model.fit(*sets[0], eval_set=sets[1:], callbacks=[stopping])


class CatBoost:
    def __init__(self, X, y):
        from catboost import CatBoostClassifier

        self.categories = X.columns[~numeric(X)].tolist()
        self.model = CatBoostClassifier(thread_count=1, verbose=0, allow_writing_files=False)
        self.model.fit(self.with_text(X), y, cat_features=self.categories)

    def with_text(self, X):
        blanks = dict.fromkeys(self.categories, "?")
        return X.astype(dict.fromkeys(self.categories, object)).fillna(blanks)

    def predict_proba(self, X):
        return self.model.predict_proba(self.with_text(X))


class QuantileModels:
    """A LightGBM for the mean, and one for each level."""

    def __init__(self, X, y, levels):
        self.predict = boosted(lightgbm.LGBMRegressor, X, y).predict
        self.models = [
            boosted(lightgbm.LGBMRegressor, X, y, objective="quantile", alpha=p) for p in levels
        ]

    def predict_quantiles(self, X, levels):
        return np.sort(np.column_stack([model.predict(X) for model in self.models]), axis=1)


class MeanWithErrors:
    """One LightGBM for the mean. Quantiles add its errors on the rows that stopped it."""

    def __init__(self, X, y, **options):
        self.predict, split = boosted(lightgbm.LGBMRegressor, X, y, **options).predict, len(X) // 7
        self.errors = y[:split] - self.predict(X[:split])

    def predict_quantiles(self, X, levels):
        return self.predict(X)[:, None] + np.quantile(self.errors, levels)


def sequential_trees(table):
    """As synthpop does: each cell comes from a real row in the same leaf of its column's tree."""
    real, rng, is_number = as_matrix(table), np.random.default_rng(0), numeric(table)
    new = real[rng.integers(len(real), size=len(real))]
    for j in range(1, real.shape[1]):
        ranks = pd.Series(real[:, j]).rank(method="min").fillna(-len(real) // 2)
        grower = DecisionTreeRegressor if is_number[j] else DecisionTreeClassifier
        tree = grower(min_samples_leaf=5, random_state=0).fit(real[:, :j], ranks)
        donors = pd.Series(real[:, j]).groupby(tree.apply(real[:, :j])).indices
        for leaf, rows in pd.Series(new[:, j]).groupby(tree.apply(new[:, :j])).indices.items():
            new[rows, j] = real[rng.choice(donors[leaf], len(rows)), j]
    return as_frame(new, table)


def iterated_forests(table):
    """As missForest does, in four sweeps from the fullest column to the emptiest."""
    cells, is_number = as_matrix(table), numeric(table)
    missing, frame = np.isnan(cells), pd.DataFrame(cells)
    cells = frame.fillna(frame.mean().where(is_number, frame.mode().iloc[0])).to_numpy(copy=True)
    incomplete = [j for j in missing.sum(axis=0).argsort() if missing[:, j].any()]
    for j in incomplete * 4:
        grower = RandomForestRegressor if is_number[j] else RandomForestClassifier
        inputs, seen = np.delete(cells, j, axis=1), ~missing[:, j]
        forest = grower(40, max_features="sqrt", random_state=0).fit(inputs[seen], cells[seen, j])
        cells[~seen, j] = forest.predict(inputs[~seen])
    return as_frame(cells, table)
