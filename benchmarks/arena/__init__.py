"""Optimizers compete on simulated asynchronous workers. See docs/benchmarks/samplers.md."""
