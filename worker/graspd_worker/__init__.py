"""Runs trials: slots, process supervision, arguments in and metrics out."""
