"""Run one contender, or compare recorded runs.

python -m benchmarks.arena run auto /tmp/auto.jsonl
python -m benchmarks.arena compare -v /tmp/auto.jsonl benchmarks/arena/peers/*.jsonl
"""

import argparse
import pkgutil
from pathlib import Path

from benchmarks.arena.contenders import CONTENDERS
from benchmarks.arena.play import load, record
from benchmarks.arena.score import cell, duel, print_table
from benchmarks.arena.suites import SUITES


def run(args: argparse.Namespace) -> None:
    factory = CONTENDERS.get(args.contender) or pkgutil.resolve_name(args.contender)
    suite = {name: make for name, make in SUITES[args.suite].items() if args.only in name}
    record(factory, args.out, suite, args.seeds, args.budget, args.workers)


def compare(args: argparse.Namespace) -> None:
    ours = load(args.ours)
    duels = [duel(ours, load(path)) for path in args.peers]
    prefixes = [*(ours if args.verbose else []), *sorted({name.split("/")[0] for name in ours}), ""]
    rows = [[prefix or "all", *(cell(results, prefix) for results in duels)] for prefix in prefixes]
    print_table(["speed-up (ends ahead)", *(path.stem for path in args.peers)], rows)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
commands = parser.add_subparsers(required=True)
runner = commands.add_parser("run", help="add the runs that OUT lacks")
runner.add_argument("contender", help=f"{', '.join(CONTENDERS)}, or module:factory")
runner.add_argument("out", type=Path)
runner.add_argument("--suite", default="standard", choices=SUITES)
runner.add_argument("--only", default="", help="problems whose name contains this")
runner.add_argument("--seeds", type=int, default=10)
runner.add_argument("--budget", type=int, default=100)
runner.add_argument("--workers", type=int, default=5)
runner.set_defaults(command=run)
comparer = commands.add_parser("compare", help="score OURS against each of PEERS")
comparer.add_argument("ours", type=Path)
comparer.add_argument("peers", type=Path, nargs="+")
comparer.add_argument("-v", "--verbose", action="store_true", help="one row per problem")
comparer.set_defaults(command=compare)
arguments = parser.parse_args()
arguments.command(arguments)
