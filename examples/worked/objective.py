"""A bowl with ripples. Its minimum is −7.2191 at (1.815, −2.945), and there is a trap of −4.257 at (4.408, −0.353)."""

import math


def objective(params):
    x, y = params["x"], params["y"]
    return (x - 3) ** 2 + (y + 2) ** 2 + 10 * math.sin(x) * math.cos(y)
