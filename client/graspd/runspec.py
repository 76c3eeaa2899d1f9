"""The `run` section of a study file: what a worker executes. It never leaves the machine."""

import hashlib
from typing import Self

from pydantic import StrictStr, model_validator

from graspd.fields import Duration, Model


class RunSpec(Model):
    command: StrictStr | list[StrictStr] | None = None
    function: StrictStr | None = None
    timeout: Duration | None = None

    @property
    def fingerprint(self) -> str:
        """Changes when what is measured may have changed."""
        return hashlib.sha256(self.model_dump_json(exclude={"timeout"}, exclude_defaults=True).encode()).hexdigest()[
            :16
        ]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.command and self.function:
            raise ValueError("give a command or a function, not both")
        return self
