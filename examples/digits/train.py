"""Trains a small network on scikit-learn's handwritten digits. An ordinary script: it knows nothing of graspd."""

import argparse

from sklearn.datasets import load_digits
from sklearn.decomposition import PCA
from sklearn.metrics import accuracy_score, log_loss
from sklearn.model_selection import train_test_split
from sklearn.neural_network import BernoulliRBM, MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--preprocess", choices=["none", "pca", "whiten"], default="none")
parser.add_argument("--components", type=int, default=32)
parser.add_argument("--pretrain", action="store_true", help="learn features with an RBM first")
parser.add_argument("--rbm-units", type=int, default=64)
parser.add_argument("--rbm-lr", type=float, default=0.05)
parser.add_argument("--layers", type=int, choices=[1, 2, 3], default=1)
for layer in "123":
    parser.add_argument(f"--units{layer}", type=int, default=32)
parser.add_argument("--activation", choices=["relu", "tanh"], default="relu")
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--l2", type=float, default=1e-4)
parser.add_argument("--epochs", type=int, default=15)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

images, labels = load_digits(return_X_y=True)
train, val, train_labels, val_labels = train_test_split(images / 16, labels, stratify=labels, random_state=0)

steps = []
if args.preprocess != "none":
    steps.append(PCA(args.components, whiten=args.preprocess == "whiten"))
if args.pretrain:
    steps.append(MinMaxScaler(clip=True))
    steps.append(BernoulliRBM(args.rbm_units, learning_rate=args.rbm_lr, n_iter=5, random_state=args.seed))
if steps:
    features = make_pipeline(*steps)
    train, val = features.fit_transform(train), features.transform(val)

network = MLPClassifier(
    [args.units1, args.units2, args.units3][: args.layers],
    activation=args.activation,
    learning_rate_init=args.lr,
    alpha=args.l2,
    batch_size=64,
    random_state=args.seed,
)
for epoch in range(1, args.epochs + 1):
    network.partial_fit(train, train_labels, classes=range(10))
    odds = network.predict_proba(val)
    loss, accuracy = log_loss(val_labels, odds), accuracy_score(val_labels, odds.argmax(axis=1))
    print(f"epoch {epoch}: val_loss={loss:.5f} accuracy={accuracy:.4f}")
