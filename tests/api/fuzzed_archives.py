"""Loaded by schemathesis, which cannot make gzip by itself: ./s.graspd whole, shuffled or cut, and plain noise."""

import gzip
from pathlib import Path

import schemathesis
from hypothesis import strategies as st

LINES = gzip.decompress(Path("s.graspd").read_bytes()).splitlines(keepends=True)
contents = st.just(LINES) | st.permutations(LINES) | st.lists(st.sampled_from(LINES) | st.binary())
schemathesis.openapi.media_type("application/gzip", contents.map(b"".join).map(gzip.compress) | st.binary())
