"""The environment variables that name a coordinator. One that is blank counts as not set."""

import os


def url() -> str | None:
    return os.environ.get("GRASPD_URL", "").strip() or None


def token() -> str | None:
    return os.environ.get("GRASPD_TOKEN", "").strip() or None


def without_secrets() -> dict[str, str]:
    """What another program may inherit. A database's URL may hold a password."""
    return {name: value for name, value in os.environ.items() if name not in ("GRASPD_TOKEN", "GRASPD_DB")}
