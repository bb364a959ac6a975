"""Which hyperparameters matter: a random forest's loss of fit when one is shuffled."""

from collections.abc import Sequence

import pandas as pd
from scipy.stats import rankdata
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from uqpot.tuning.record import Trial


def importance(trials: Sequence[Trial], scores: Sequence[str]) -> pd.DataFrame:
    """A row per hyperparameter and a column per score, holding the drop in R².

    Scores are those of the first rung, where every trial has had the same training. The forest
    fits their ranks, so that one wild trial does not decide the outcome.
    """
    points = pd.DataFrame([trial.point for trial in trials])
    for name in points:
        numbers = pd.to_numeric(points[name], errors="coerce")
        points[name] = numbers if numbers.notna().all() else points[name]
    names = OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")
    forest = make_pipeline(
        make_column_transformer(names, remainder="passthrough"),
        RandomForestRegressor(50, random_state=0),
    )
    columns = {}
    for score in scores:
        ranks = rankdata([trial.rungs[0][score] for trial in trials])
        found = permutation_importance(forest.fit(points, ranks), points, ranks, random_state=0)
        columns[score] = found.importances_mean
    return pd.DataFrame(columns, pd.Index(points.columns, name="hyperparameter"))
