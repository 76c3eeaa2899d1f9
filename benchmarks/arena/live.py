"""Problems whose every trial trains a scikit-learn model on bundled data."""

import warnings

from sklearn import datasets, decomposition, linear_model, metrics, neighbors, svm, tree
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from benchmarks.arena.problems import Params, Problem


def _log(low: float, high: float, **more: object) -> dict:
    return {"type": "float", "low": low, "high": high, "log": True, **more}


def _split(load) -> list:
    features, target = load(return_X_y=True)
    return train_test_split(StandardScaler().fit_transform(features), target, test_size=0.5, random_state=0)


def support_vectors() -> Problem:
    """Validation error of support vector regression on the diabetes data."""
    train, test, known, wanted = _split(datasets.load_diabetes)
    space = {
        "C": _log(1e-2, 1e4),
        "gamma": _log(1e-5, 10),
        "epsilon": _log(1e-2, 100),
        "coef0": {"type": "float", "low": -1.0, "high": 1.0},
        "kernel": {"type": "choice", "values": ["rbf", "sigmoid", "poly"]},
    }

    def repeats(p: Params) -> list[float]:
        with warnings.catch_warnings(action="ignore"):
            model = svm.SVR(max_iter=5000, **p).fit(train, known)
        return [metrics.root_mean_squared_error(wanted, model.predict(test))]

    return Problem(space, repeats)


def pipeline() -> Problem:
    """Validation Brier score on the breast cancer data, over optional PCA and three kinds of classifier."""
    train, test, known, wanted = _split(datasets.load_breast_cancer)
    linear, near, forked = ({"model": [name]} for name in ("linear", "neighbours", "tree"))
    space = {
        "reduce": {"type": "choice", "values": ["none", "pca", "whiten"]},
        "components": {"type": "int", "low": 1, "high": 30, "when": {"reduce": ["pca", "whiten"]}},
        "model": {"type": "choice", "values": ["linear", "neighbours", "tree"]},
        "alpha": _log(1e-7, 10, when=linear),
        "l1_ratio": {"type": "float", "low": 0.0, "high": 1.0, "when": linear},
        "eta0": _log(1e-5, 1, when=linear),
        "n_neighbors": {"type": "int", "low": 1, "high": 100, "log": True, "when": near},
        "weights": {"type": "choice", "values": ["uniform", "distance"], "when": near},
        "max_depth": {"type": "int", "low": 1, "high": 12, "when": forked},
        "min_samples_leaf": {"type": "int", "low": 1, "high": 60, "log": True, "when": forked},
    }
    models = {
        "linear": lambda **p: linear_model.SGDClassifier(
            "log_loss", penalty="elasticnet", learning_rate="constant", max_iter=20, tol=None, random_state=0, **p
        ),
        "neighbours": neighbors.KNeighborsClassifier,
        "tree": lambda **p: tree.DecisionTreeClassifier(random_state=0, **p),
    }

    def repeats(p: Params) -> list[float]:
        fit_on, score_on = train, test
        if p["reduce"] != "none":
            pca = decomposition.PCA(p["components"], whiten=p["reduce"] == "whiten", svd_solver="full").fit(train)
            fit_on, score_on = pca.transform(train), pca.transform(test)
        own = {name: value for name, value in p.items() if "model" in space[name].get("when", {})}
        chances = models[p["model"]](**own).fit(fit_on, known).predict_proba(score_on)[:, 1]
        return [float(((chances - wanted) ** 2).mean())]

    return Problem(space, repeats)
