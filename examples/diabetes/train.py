"""Trains a small network on scikit-learn's diabetes data. It is both a script and a function to tune."""

import argparse

from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import scale


def epochs(lr, units, layers, seed, alpha=1e-4):
    x, y = map(scale, load_diabetes(return_X_y=True))
    x_train, x_valid, y_train, y_valid = train_test_split(x, y, random_state=0)
    model = MLPRegressor(hidden_layer_sizes=[units] * layers, learning_rate_init=lr, alpha=alpha, random_state=seed)
    for _ in range(30):
        model.partial_fit(x_train, y_train)
        yield {"val_loss": 1 - model.score(x_valid, y_valid), "weights": sum(layer.size for layer in model.coefs_)}


def objective(params, trial):
    *_, last = epochs(**params, seed=trial.seed)
    return last


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--units", type=int, default=32)
    parser.add_argument("--layers", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    for epoch, metrics in enumerate(epochs(**vars(parser.parse_args())), 1):
        print(f"epoch {epoch}: val_loss={metrics['val_loss']:.5f}", flush=True)
