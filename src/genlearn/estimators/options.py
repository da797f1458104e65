"""The help on options and attributes that several estimators have."""

OPTIONS = {
    "n_components": """"auto" or int
For each class, if there are any. "auto" chooses up to 20 by BIC.""",
    "covariance": """"full", "diagonal", "auto" or a code of mclust
"auto" chooses by BIC among the 14 codes: EII, VII, EEI, VEI, EVI, VVI, EEE, VEE, EVE, VVE,
EEV, VEV, EVV and VVV. Their letters say whether the components' volume, shape and
orientation are Equal, Variable or those of the Identity.""",
    "shared": 'bool\nWhether all components have one covariance; for "full" and "diagonal".',
    "shrinkage": """"auto" or a number from 0 to 1
The share by which correlations shrink toward zero. Unless it is 0, which is pure maximum
likelihood, no component gets narrower than the steps in which a column's values come.
With a code or covariance="auto", "auto" means 0.""",
    "n_init": """"auto" or int
The starts for each form and size. Each gets a short run, and only the best are continued.
"auto" takes up to 36 for the best fits, and fewer where steps are costly.""",
    "max_iter": "int\nThe most EM steps on all rows.",
    "tol": """"auto" or float
EM stops when a step gains less log likelihood a row; at 0 it runs `max_iter` steps.
"auto" goes from 1e-9 for the smallest tables to 1e-4 from 10,000 rows on.""",
    "priors": """sequence or mapping, optional
The class shares to decide by. By default, those of the training rows.""",
    "loss": """square array or nested mapping, optional
``loss[true class][action]``. By default every mistake costs 1.""",
    "missing": """"ignore" or "evidence"
Empty cells are always integrated out. "evidence" also learns how often each class leaves
each column empty.""",
    "unlabeled": """"error" or "use"
What to do with training rows whose label is None or NaN.""",
    "random_state": "int, optional\nThe seed for anything random in fitting.",
    "n_threads": """int, optional
By default all cores, capped by ``OMP_NUM_THREADS``. It never changes a result.""",
}

ATTRIBUTES = {
    "n_features_in_": "int\nThe number of input columns.",
    "feature_names_in_": "array\nTheir names, if they had any.",
}

NORMAL_ATTRIBUTES = {
    "means_": """array, (components, numeric columns)
In the columns' own order and units. Components go class by class.""",
    "covariances_": """array, (components, numeric columns, numeric columns)
A whole matrix for each component, whatever they share.""",
}

MIXTURE_ATTRIBUTES = {
    **NORMAL_ATTRIBUTES,
    "covariance_form_": "str or None\nThe covariances' code, if there are numeric columns.",
    "bic_table_": """table
A row for each number of components and a column for each form that was tried. Lower is
better, and a cell is empty if no fit was sound. ``plot(panel="bic")`` draws it.""",
}

CLASSIFIER_ATTRIBUTES = {
    "classes_": "array\nThe sorted labels.",
    "priors_": "array\nTheir shares, as used in deciding.",
    "actions_": "array\nThe actions of the loss, in the order of `expected_loss`'s columns.",
    **ATTRIBUTES,
}
