"""The Python client's entry point."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import httpx

from graspd.connection import Connection
from graspd.errors import SpecConflict
from graspd.spec import StudySpec
from graspd.study import Study
from graspd.validation import validate
from graspd.wire import Applied, StudyInfo, StudyList

SpecSource = StudySpec | Mapping[str, Any] | str | os.PathLike[str]

# Edits that change how long a study runs, not what its results mean.
_BUDGET_KEYS = ("max_trials", "max_parallel", "stop")


def read_spec(source: SpecSource) -> StudySpec:
    if isinstance(source, StudySpec):
        return source
    if isinstance(source, Mapping):
        return validate(StudySpec, dict(source))
    from graspd.studyfile import load_study  # keeps the YAML parser out of `import graspd`

    return load_study(source).spec


class Client:
    """A coordinator at `url` or GRASPD_URL, or else the one that this user runs.

    Once the coordinator has answered, calls ride out an outage of up to `retry_seconds`.
    """

    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        retry_seconds: float = 3600,
        timeout: float = 120,
        transport: httpx.BaseTransport | None = None,
        owner_file: Path | None = None,
    ) -> None:
        self.connection = Connection(
            url, token, owner_file=owner_file, retry_seconds=retry_seconds, timeout=timeout, transport=transport
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def study(self, name: str) -> Study:
        return Study(self.connection, name)

    def studies(self, *, search: str = "", recent: int | None = None) -> list[StudyInfo]:
        """Those with `search` in their name. `recent` keeps the latest so many, and all with a trial running."""
        options = {"search": search} | ({} if recent is None else {"recent": str(recent)})
        return StudyList.model_validate_json(self.connection.request("GET", "/v1/studies", params=options)).studies

    def create_study(self, source: SpecSource, *, revert: bool = False, new_command: bool = False) -> Study:
        """Create the study, or join it if it exists. Edits to its budget and stop rules are applied.

        Any other edit raises SpecConflict, as does a changed `run` section without `new_command`.
        An earlier version of the spec joins the study as it is now, unless `revert` says that it is an edit.
        """
        spec = read_spec(source)
        try:
            self.connection.request("POST", "/v1/studies", spec)
        except SpecConflict as conflict:
            if revert or not conflict.extra["earlier_version"]:
                for change in conflict.extra["difference"]:
                    if change["key"] == "fingerprint" and (new_command or change["old"] is None):
                        continue
                    if change["key"].split(".")[0] not in _BUDGET_KEYS:
                        raise
                self.apply(spec, new_command=new_command)
        return self.study(spec.name)

    def apply(self, source: SpecSource, *, dry_run: bool = False, new_command: bool = False) -> Applied:
        """Edit a study, keeping its trials."""
        spec = read_spec(source)
        options = {"dry_run": dry_run, "new_command": new_command}
        return Applied.model_validate_json(
            self.connection.request("PUT", f"/v1/studies/{spec.name}", spec, params=options)
        )
