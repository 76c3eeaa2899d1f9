"""What to try next: arrays in, arrays out, with no I/O and no clock."""

from graspd_server.search.batch import Suggestion
from graspd_server.search.encoding import Encoding
from graspd_server.search.history import History, State
from graspd_server.search.pareto import pareto_mask
from graspd_server.search.search import Search

__all__ = ["Encoding", "History", "Search", "State", "Suggestion", "pareto_mask"]
