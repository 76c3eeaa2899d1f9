"""Real learning curves: small networks trained on scikit-learn's bundled data."""

import itertools
import math
import warnings
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler

from benchmarks.arena.problems import Params, Space

GRID = {
    "learning_rate_init": [1e-4, 3e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2, 5e-2, 0.1, 0.3],
    "alpha": [1e-5, 1e-3, 0.03, 1.0],
    "hidden_layer_sizes": [8, 16, 32, 64],
    "batch_size": [64, 128, 256],
    "activation": ["relu", "tanh"],
}
OPEN_SPACE = {
    "learning_rate_init": {"type": "float", "low": 1e-5, "high": 0.3, "log": True},
    "alpha": {"type": "float", "low": 1e-6, "high": 10.0, "log": True},
    "hidden_layer_sizes": {"type": "int", "low": 8, "high": 128, "log": True},
    "batch_size": {"type": "int", "low": 64, "high": 512, "log": True},
    "activation": {"type": "choice", "values": ["relu", "tanh", "logistic"]},
    "solver": {"type": "choice", "values": ["adam", "sgd"]},
    "momentum": {"type": "float", "low": 0.0, "high": 0.99, "when": {"solver": ["sgd"]}},
}
ADAM_SPACE = {name: OPEN_SPACE[name] for name in ("learning_rate_init", "alpha", "hidden_layer_sizes", "batch_size")}
NOISY_SPACE = ADAM_SPACE | {"noise": {"type": "float", "low": 0.0, "high": 1.5}}  # on the inputs, anew in each epoch
TIMED_SPACE = ADAM_SPACE | {"epochs": {"type": "ordinal", "values": [10, 20, 40, 80]}}  # with a schedule over them
BATCHED_SPACE = ADAM_SPACE | {"batch_size": {"type": "ordinal", "values": [16, 32, 64, 128, 256]}}
DIVERGED = 1e30  # the loss of a network that has blown up
CACHE = Path(__file__).parent / ".cache"


@dataclass(frozen=True)
class Task:
    """`curve` gives the validation loss after each of the `epochs`, or of as many as the params ask for.
    If the number of training `rows` is given, the script counts its steps in batches."""

    space: Space
    epochs: int
    curve: Callable[[Params], Iterable[float]]
    rows: int | None = None

    def step(self, params, epoch):
        return epoch * math.ceil(self.rows / params["batch_size"]) if self.rows else epoch

    def length(self, params):
        return params.get("epochs", self.epochs)

    @property
    def longest(self):
        """In steps."""
        if self.rows:
            return self.step({"batch_size": min(self.space["batch_size"]["values"])}, self.epochs)
        return max(self.space["epochs"]["values"]) if "epochs" in self.space else self.epochs


@cache
def _split(dataset, split):
    x, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
    y = (y - y.mean()) / y.std() if dataset == "diabetes" else y
    x = StandardScaler().fit_transform(x).astype(np.float32)
    return train_test_split(x, y, train_size=min(700, int(0.6 * len(x))), random_state=split)


def _set_rate(model, peak, progress):
    """A warm-up over the first tenth, then a straight line down to zero."""
    # scikit-learn has no schedule for Adam, and reads the model's own rate only to make the optimizer.
    getattr(model, "_optimizer", model).learning_rate_init = peak * min(progress / 0.1, (1 - progress) / 0.9)


def _train(dataset, epochs, params, seed, split=0):
    x_clean, x_valid, y_train, y_valid = _split(dataset, split)
    regression, params, rng = dataset == "diabetes", dict(params), np.random.default_rng(seed)
    noise, scheduled = params.pop("noise", 0), params.pop("epochs", None)
    model = (MLPRegressor if regression else MLPClassifier)(**params, random_state=np.random.RandomState(seed))
    for epoch in range(scheduled or epochs):
        if scheduled:
            _set_rate(model, params["learning_rate_init"], (epoch + 0.5) / scheduled)
        x_train = x_clean + noise * rng.standard_normal(x_clean.shape, np.float32) if noise else x_clean
        with warnings.catch_warnings(action="ignore"):
            if regression:
                # This raises once the weights have overflowed, and the prediction then shows it.
                with suppress(ValueError):
                    model.partial_fit(x_train, y_train)
                loss = np.mean((model.predict(x_valid) - y_valid) ** 2)
            else:
                chances = model.partial_fit(x_train, y_train, classes=np.unique(y_train)).predict_proba(x_valid)
                loss = -np.log(chances[np.arange(len(y_valid)), y_valid].clip(1e-7)).mean()
        yield min(DIVERGED, float(loss))


def replayed(dataset, split=0, epochs=40):
    """Every cell of the grid is trained on first use, and its curve kept."""
    path = CACHE / f"{dataset}-{split}.npy"
    if not path.exists():
        cells = (dict(zip(GRID, cell, strict=True)) for cell in itertools.product(*GRID.values()))
        trained = [list(_train(dataset, epochs, cell, seed, split)) for seed, cell in enumerate(cells)]
        CACHE.mkdir(exist_ok=True)
        np.save(path, np.reshape(trained, (*map(len, GRID.values()), epochs)))
    curves = np.load(path)
    space = {name: {"type": "choice" if name == "activation" else "ordinal", "values": GRID[name]} for name in GRID}
    return Task(space, epochs, lambda p: curves[tuple(GRID[name].index(p[name]) for name in GRID)].tolist())


def live(dataset, epochs=100, space=OPEN_SPACE):
    """Each trial trains its own network, from a seed that follows from its params."""
    return Task(space, epochs, lambda p: _train(dataset, epochs, p, zlib.crc32(repr(sorted(p.items())).encode())))


def batched(dataset):
    return replace(live(dataset, 40, BATCHED_SPACE), rows=len(_split(dataset, 0)[0]))


def at_best_epoch(task):
    """The same training, by a script that keeps its best checkpoint and reports that one's loss."""
    return replace(task, curve=lambda p: itertools.accumulate(task.curve(p), min))


SUITES = {
    "grid": {name: partial(replayed, name) for name in ("digits", "breast_cancer", "diabetes", "wine")},
    # Which rows are held back decides how soon a network overfits. No rule may be tuned on these.
    "held-out": {name: partial(replayed, name, 7) for name in ("digits", "breast_cancer", "diabetes", "wine", "iris")},
    "live": {name: partial(live, name) for name in ("digits", "breast_cancer", "diabetes")},
    "regularised": {name: partial(live, name, 40, NOISY_SPACE) for name in ("digits", "breast_cancer", "diabetes")},
    "lengths": {name: partial(live, name, 40, TIMED_SPACE) for name in ("digits", "breast_cancer", "diabetes")},
    "batches": {name: partial(batched, name) for name in ("digits", "breast_cancer", "diabetes")},
}
