"""Trains a small convolutional network on scikit-learn's digits, on a GPU if there is one.

It saves a checkpoint after every epoch and resumes from it, so a pre-emption costs one epoch at most.
It knows nothing of graspd.
"""

import argparse
from pathlib import Path

import torch
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from torch import nn

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--lr", type=float, default=1e-3)
parser.add_argument("--optimizer", choices=["sgd", "adamw"], default="adamw")
parser.add_argument("--momentum", type=float, default=0.9)
parser.add_argument("--channels", type=int, default=16)
parser.add_argument("--dropout", type=float, default=0.1)
parser.add_argument("--batch", type=int, default=64)
parser.add_argument("--epochs", type=int, default=27)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", type=Path, required=True)
args = parser.parse_args()

device = "cuda" if torch.cuda.is_available() else "cpu"
print(f"training on {torch.cuda.get_device_name() if device == 'cuda' else 'the CPU'}")
images, labels = load_digits(return_X_y=True)
parts = train_test_split(images.reshape(-1, 1, 8, 8).astype("float32") / 16, labels, stratify=labels, random_state=0)
train, val, train_labels, val_labels = (torch.as_tensor(part, device=device) for part in parts)

torch.manual_seed(args.seed)
model = nn.Sequential(
    nn.Conv2d(1, args.channels, 3),
    nn.ReLU(),
    nn.Conv2d(args.channels, args.channels, 3),
    nn.ReLU(),
    nn.Flatten(),
    nn.Dropout(args.dropout),
    nn.Linear(16 * args.channels, 10),
).to(device)
if args.optimizer == "sgd":
    optimizer = torch.optim.SGD(model.parameters(), args.lr, momentum=args.momentum)
else:
    optimizer = torch.optim.AdamW(model.parameters(), args.lr)

args.out.mkdir(parents=True, exist_ok=True)
checkpoint, done = args.out / "checkpoint.pt", 0
if checkpoint.exists():
    saved = torch.load(checkpoint, map_location=device)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["epoch"]
    print(f"resuming with {done} epochs done")


def evaluate(epoch):
    model.eval()
    with torch.no_grad():
        logits = model(val)
    loss = nn.functional.cross_entropy(logits, val_labels)
    accuracy = (logits.argmax(dim=1) == val_labels).float().mean()
    print(f"epoch {epoch}: val_loss={loss:.5f} accuracy={accuracy:.4f}")


# Also when nothing is left to train, a resumed run has to print its metric.
if done:
    evaluate(done)
for epoch in range(done + 1, args.epochs + 1):
    torch.manual_seed(args.seed + epoch)  # a resumed run draws what an unbroken one would
    model.train()
    for batch in torch.randperm(len(train)).split(args.batch):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(train[batch]), train_labels[batch]).backward()
        optimizer.step()
    # Renamed only when whole, so that a kill never leaves half a checkpoint.
    partial = checkpoint.with_suffix(".partial")
    torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, partial)
    partial.replace(checkpoint)
    evaluate(epoch)
