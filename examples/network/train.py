"""Trains a small network on a noisy formula, with numpy alone. It is both a script and a function to tune."""

import argparse
from itertools import pairwise

import numpy as np

TRAINING, VALIDATION = np.arange(300), np.arange(300, 500)


def data():
    """Friedman's first regression problem."""
    rng = np.random.default_rng(0)
    x = rng.random((500, 10))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]
    y += rng.normal(size=500)
    return (x - 0.5) / x.std(), (y[:, None] - y.mean()) / y.std()


def forward(weights, x):
    """What enters each layer, and the prediction."""
    inputs = []
    for layer in weights:
        inputs.append(np.column_stack([x, np.ones(len(x))]))
        output = inputs[-1] @ layer
        x = np.tanh(output)
    return inputs, output


def descend(weights, x, y, lr):
    inputs, prediction = forward(weights, x)
    slope = 2 * (prediction - y) / len(y)
    for layer, entering in zip(weights[::-1], inputs[::-1], strict=True):
        gradient = entering.T @ slope
        slope = (slope @ layer.T * (1 - entering**2))[:, :-1]
        layer -= lr * gradient / max(1, np.linalg.norm(gradient))


def epochs(lr, units, layers, seed):
    x, y = data()
    rng = np.random.default_rng(seed)
    weights = [rng.normal(0, a**-0.5, (a + 1, b)) for a, b in pairwise([10, *[units] * layers, 1])]
    for _ in range(30):
        for rows in np.split(rng.permutation(TRAINING), 6):
            descend(weights, x[rows], y[rows], lr)
        errors = forward(weights, x[VALIDATION])[1] - y[VALIDATION]
        yield {"val_loss": np.mean(errors**2), "weights": sum(layer.size for layer in weights)}


def objective(params, trial):
    *_, last = epochs(**params, seed=trial.seed)
    return last


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lr", type=float, default=1e-2)
    parser.add_argument("--units", type=int, default=32)
    parser.add_argument("--layers", type=int, default=1)
    parser.add_argument("--seed", type=int, default=0)
    for epoch, metrics in enumerate(epochs(**vars(parser.parse_args())), 1):
        print(f"epoch {epoch}: val_loss={metrics['val_loss']:.5f}", flush=True)
