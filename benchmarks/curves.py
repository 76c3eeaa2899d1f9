"""Real learning curves: small networks trained on scikit-learn's bundled data, over a full grid."""

import itertools
import warnings
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

EPOCHS = 40
DATASETS = ("digits", "breast_cancer", "diabetes", "wine")
GRID = {
    "learning_rate_init": [1e-4, 3e-4, 1e-3, 2e-3, 5e-3, 1e-2, 2e-2, 5e-2, 0.1, 0.3],
    "alpha": [1e-5, 1e-3, 0.03, 1.0],
    "hidden_layer_sizes": [8, 16, 32, 64],
    "batch_size": [64, 128, 256],
    "activation": ["relu", "tanh"],
}
CACHE = Path(__file__).parent / ".cache"


def train(dataset):
    """Validation loss after each epoch, for each cell of the grid."""
    x, y = getattr(datasets, f"load_{dataset}")(return_X_y=True)
    regression = dataset == "diabetes"
    y = (y - y.mean()) / y.std() if regression else y
    x = StandardScaler().fit_transform(x).astype(np.float32)
    x_train, x_valid, y_train, y_valid = train_test_split(x, y, train_size=min(700, int(0.6 * len(x))), random_state=0)
    for seed, cell in enumerate(itertools.product(*GRID.values())):
        settings = dict(zip(GRID, cell, strict=True), random_state=np.random.RandomState(seed))
        model = (MLPRegressor if regression else MLPClassifier)(**settings)
        curve = []
        for _ in range(EPOCHS):
            if regression:
                curve.append(np.mean((model.partial_fit(x_train, y_train).predict(x_valid) - y_valid) ** 2))
            else:
                chances = model.partial_fit(x_train, y_train, classes=np.unique(y)).predict_proba(x_valid)
                curve.append(-np.log(chances[np.arange(len(y_valid)), y_valid].clip(1e-7)).mean())
        yield curve


def load_curves(dataset):
    """An array indexed by each setting's position in GRID, then by epoch. It is trained on first use."""
    path = CACHE / f"{dataset}.npy"
    if not path.exists():
        with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
            curves = np.array(list(train(dataset)), dtype=float)
        CACHE.mkdir(exist_ok=True)
        np.save(path, curves.reshape(*map(len, GRID.values()), EPOCHS))
    return np.load(path)
