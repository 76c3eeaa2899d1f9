"""Opens Optuna's storage, with the help of the Optuna that the user has installed."""

import re
import warnings
from pathlib import Path

from graspd.errors import Invalid, NotFound
from graspd.transfer.optuna_database import read_database
from graspd.transfer.optuna_journal import read_journal
from graspd.transfer.optuna_study import OptunaStudy

_JOURNAL_SUFFIXES = (".log", ".journal")


def read_optuna(source: str, name: str | None = None) -> OptunaStudy:
    """`source` is a database URL, or the path of an SQLite or journal file. `name` is needless if it has one study."""
    label = re.sub(r"(?<=://).*@|\?.*", "", source)  # without the password
    path = None if "://" in source and not source.startswith("sqlite:///") else Path(label.removeprefix("sqlite:///"))
    if path and not path.is_file():
        raise NotFound(f"there is no file {path}")  # Optuna would make an empty one
    try:
        with warnings.catch_warnings(action="ignore"):
            if path and path.suffix.lower() in _JOURNAL_SUFFIXES:
                return read_journal(path, name)
            return read_database(source if "://" in source else f"sqlite:///{source}", name)
    except NotFound:
        raise
    except Exception as error:  # whatever Optuna, SQLAlchemy or a driver raises
        cause = str(error.__cause__ or error).partition("\n")[0].replace(source, label)
        raise Invalid(f"Optuna cannot read {label}: {cause}") from None
