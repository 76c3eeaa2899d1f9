"""A made-up loss over the deep belief network space of Bergstra et al. (2011), for dbn.yaml.

It trains nothing, but has the traits of the real one: a few parameters matter a lot and most hardly at all,
learning rates interact, and more layers help only once they are tuned. It ranges from about 0.14 to 0.5.
"""

import math


def _miss(value: float, best: float) -> float:
    """Squared distance in decades."""
    return math.log10(value / best) ** 2


def _layer_error(params: dict, layer: int) -> float:
    own = {name.split(".")[1]: value for name, value in params.items() if name.startswith(f"layer{layer}.")}
    rate = own["cd_lr"] * 20 / params["batch_size"]
    return (
        0.15 * _miss(own["units"], 2000 / layer)
        + 0.12 * _miss(rate, 0.004 * layer)
        + 0.05 * _miss(own["cd_epochs"] * rate, 1.5)
        + 0.01 * _miss(own["cd_anneal"], 1000)
        + 0.01 * (own["init"] == "normal")
        + (0.1 * (own["coefficient"] - 0.8) ** 2 if own["rule"] == "A" else 0.03)
        + 0.03 * own["cd_sample"]
    )


def loss(params: dict) -> float:
    error = 0.25 * _miss(params["lr"], 0.3) + 0.02 * _miss(params["anneal"], 2000) + 0.002 * params["seed"]
    error += 2 * (params["zca_energy"] - 0.9) ** 2 if params["preprocessing"] == "zca" else 0.15
    error += 0.02 * _miss(params["l2"], 1e-5) if params["penalty"] == "l2" else 0.03
    error += 0.15 * (3 - params["layers"])
    error += sum(_layer_error(params, layer) / layer for layer in range(1, params["layers"] + 1))
    return 0.5 - 0.36 * math.exp(-error)
