"""Sets of problems. The samplers were tuned on STANDARD and EXTRA, and never on HELD_OUT."""

from collections.abc import Callable

from benchmarks.arena import live
from benchmarks.arena.problems import (
    Problem,
    bbob,
    belief_network,
    crashing,
    layered,
    model_selection,
    noisy,
    padded,
    table,
    worked_example,
)

Suite = dict[str, Callable[[], Problem]]

STANDARD: Suite = {
    "tables/protein": lambda: table("HPOLib", "protein_structure"),
    "tables/naval": lambda: table("HPOLib", "naval_propulsion"),
    "tables/car": lambda: table("HPOBench", "car"),
    "tables/phoneme": lambda: table("HPOBench", "phoneme"),
    "tables/kc1": lambda: table("HPOBench", "kc1"),
    "tables/cifar10": lambda: table("NASBench201", "cifar10"),
    "bbob/f2-5d": lambda: bbob(2, 5, 1),
    "bbob/f7-5d": lambda: bbob(7, 5, 1),
    "bbob/f8-5d": lambda: bbob(8, 5, 1),
    "bbob/f14-10d": lambda: bbob(14, 10, 1),
    "bbob/f15-10d": lambda: bbob(15, 10, 1),
    "bbob/f21-3d": lambda: bbob(21, 3, 1),
    "trees/layered-1": lambda: layered(1),
    "trees/layered-2": lambda: layered(2),
    "trees/select-1": lambda: model_selection(
        [table("HPOBench", "car"), table("HPOLib", "protein_structure"), bbob(8, 3, 2)], [0.1, 0.0, 0.2]
    ),
    "rough/crash-f1": lambda: crashing(1, 6, 1),
    "rough/crash-f14": lambda: crashing(14, 4, 2),
    "rough/idle-f17": lambda: padded(bbob(17, 4, 1), 16),
}

EXTRA: Suite = {
    "tables/parkinsons": lambda: table("HPOLib", "parkinsons_telemonitoring"),
    "tables/australian": lambda: table("HPOBench", "australian"),
    "tables/vehicle": lambda: table("HPOBench", "vehicle"),
    "tables/imagenet": lambda: table("NASBench201", "imagenet"),
    "bbob/f3-4d": lambda: bbob(3, 4, 2),
    "bbob/f6-4d": lambda: bbob(6, 4, 3),
    "bbob/f10-3d": lambda: bbob(10, 3, 2),
    "bbob/f13-6d": lambda: bbob(13, 6, 4),
    "bbob/f18-8d": lambda: bbob(18, 8, 2),
    "bbob/f20-4d": lambda: bbob(20, 4, 3),
    "bbob/f22-5d": lambda: bbob(22, 5, 2),
    "trees/layered-3": lambda: layered(3),
    "trees/select-2": lambda: model_selection(
        [bbob(14, 4, 3), table("HPOBench", "vehicle"), table("HPOLib", "naval_propulsion")], [0.0, 0.1, 0.2]
    ),
    "trees/select-3": lambda: model_selection(
        [table("NASBench201", "cifar10"), bbob(2, 3, 4), table("HPOBench", "phoneme")], [0.15, 0.1, 0.0]
    ),
    "rough/crash-f8": lambda: crashing(8, 5, 3),
    "rough/idle-f7": lambda: padded(bbob(7, 3, 2), 12),
}

HELD_OUT: Suite = {
    "tables/slice": lambda: table("HPOLib", "slice_localization"),
    "tables/segment": lambda: table("HPOBench", "segment"),
    "tables/credit": lambda: table("HPOBench", "credit_g"),
    "tables/cifar100": lambda: table("NASBench201", "cifar100"),
    "bbob/f9-4d": lambda: bbob(9, 4, 5),
    "bbob/f11-6d": lambda: bbob(11, 6, 5),
    "bbob/f12-8d": lambda: bbob(12, 8, 5),
    "bbob/f17-7d": lambda: bbob(17, 7, 5),
    "bbob/f21-5d": lambda: bbob(21, 5, 5),
    "trees/layered-7": lambda: layered(7),
    "trees/select-4": lambda: model_selection(
        [table("HPOBench", "segment"), bbob(9, 3, 6), table("HPOLib", "slice_localization")], [0.2, 0.1, 0.0]
    ),
    "rough/crash-f6": lambda: crashing(6, 5, 5),
    "rough/idle-f13": lambda: padded(bbob(13, 4, 5), 16),
    "live/svr-diabetes": live.support_vectors,
    "live/pipeline-cancer": live.pipeline,
}

CONTINUOUS: Suite = {name: STANDARD[name] for name in ("bbob/f8-5d", "bbob/f14-10d", "bbob/f15-10d", "bbob/f21-3d")}

LONG: Suite = CONTINUOUS | {name: STANDARD[name] for name in ("tables/protein", "trees/layered-1")}

NOISY: Suite = {
    f"noisy/{name.split('/')[1]}": lambda name=name: noisy(STANDARD[name](), 0.15)
    for name in ("tables/protein", "bbob/f8-5d", "bbob/f14-10d", "trees/layered-1")
}

WIDE: Suite = {
    "wide/f1-50d": lambda: bbob(1, 50, 1),
    "wide/f8-50d": lambda: bbob(8, 50, 1),
    "wide/f15-50d": lambda: bbob(15, 50, 1),
    "wide/idle-f14": lambda: padded(bbob(14, 6, 1), 44),
}

SUITES = {
    "standard": STANDARD,
    "extra": EXTRA,
    "held-out": HELD_OUT,
    "continuous": CONTINUOUS,
    "long": LONG,
    "noisy": NOISY,
    "wide": WIDE,
    "paper": {"trees/dbn": belief_network},
    "worked": {"worked/example": worked_example},
}
PROBLEMS: Suite = {name: make for suite in SUITES.values() for name, make in suite.items()}
