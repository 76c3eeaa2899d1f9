"""A Kubernetes Job of workers."""

import hashlib
import io
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString, LiteralScalarString

from graspd.errors import Invalid

_ANNOTATION = "graspd/study"
_ANNOTATION_BYTES = 250_000
_TRIALS = "/graspd-trials"
# On top of the grace period, for the worker to give its trials back.
_MARGIN_SECONDS = 15


@dataclass(frozen=True)
class Deployment:
    name: str
    file: Path
    url: str
    worker: Sequence[str]
    """The options of `graspd worker`."""
    command: Sequence[str]
    image: str
    pods: int
    gpus: int
    requests: Mapping[str, str]
    grace: float
    secret: str
    workdir: str | None
    claim: str | None
    namespace: str | None

    def manifest(self) -> str:
        yaml, text = YAML(), io.StringIO()
        yaml.width = 10_000
        yaml.dump(_quoted(self._job()), text)
        return text.getvalue()

    def _job(self) -> dict[str, Any]:
        labels = {"app.kubernetes.io/name": "graspd-worker", "app.kubernetes.io/instance": job_name(self.name)}
        study = {
            "path": f"study{self.file.suffix}",
            "fieldRef": {"fieldPath": f"metadata.annotations['{_ANNOTATION}']"},
        }
        trials = {"persistentVolumeClaim": {"claimName": self.claim}} if self.claim else {"emptyDir": {}}
        pod = {
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": math.ceil(self.grace) + _MARGIN_SECONDS,
            "automountServiceAccountToken": False,
            "containers": [self._container()],
            "volumes": [
                {"name": "study", "downwardAPI": {"items": [study]}},
                {"name": "trials", **trials},
                # PyTorch's data loaders outgrow the 64 MB that a container has by default.
                {"name": "shm", "emptyDir": {"medium": "Memory"}},
            ],
        }
        return {
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": _given(name=job_name(self.name), namespace=self.namespace, labels=labels),
            "spec": {
                # With no `completions`, pods are replaced until one of them sees the study done.
                "parallelism": self.pods,
                "backoffLimit": 3 * self.pods,
                "podFailurePolicy": {
                    "rules": [
                        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
                        {"action": "Ignore", "onExitCodes": {"operator": "In", "values": [143]}},  # SIGTERM
                    ]
                },
                "template": {"metadata": {"labels": labels, "annotations": {_ANNOTATION: self._study()}}, "spec": pod},
            },
        }

    def _container(self) -> dict[str, Any]:
        arguments = ["worker", f"/etc/graspd/study{self.file.suffix}", "--study-dir=.", f"--trials-dir={_TRIALS}"]
        arguments += [*self.worker, *(["--", *self.command] if self.command else [])]
        gpus = {"nvidia.com/gpu": self.gpus} if self.gpus else {}
        return _given(
            name="worker",
            image=self.image,
            workingDir=self.workdir,
            command=["graspd"],
            args=list(map(_literal, arguments)),
            env=[
                {"name": "GRASPD_URL", "value": _literal(self.url)},
                {"name": "GRASPD_TOKEN", "valueFrom": {"secretKeyRef": {"name": self.secret, "key": "token"}}},
            ],
            resources=_given(requests={**self.requests, **gpus}, limits=gpus),
            volumeMounts=[
                {"name": "study", "mountPath": "/etc/graspd", "readOnly": True},
                {"name": "trials", "mountPath": _TRIALS},
                {"name": "shm", "mountPath": "/dev/shm"},
            ],
        )

    def _study(self) -> str:
        """The file travels in the Job, so that editing it takes no new image."""
        if self.file.stat().st_size > _ANNOTATION_BYTES:
            raise Invalid(f"{self.file} is too large to travel in a Job; the limit is {_ANNOTATION_BYTES} bytes")
        try:
            return self.file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise Invalid(f"{self.file} can travel in a Job only as UTF-8 text") from None


def job_name(study: str) -> str:
    """A DNS label that no other study's name leads to."""
    name = re.sub(r"[^a-z0-9]+", "-", study.lower())[:40].strip("-")
    return f"graspd-{name}" + ("" if name == study else f"-{hashlib.sha256(study.encode()).hexdigest()[:6]}")


def _given(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value}


def _literal(text: str) -> str:
    """Kubernetes would replace $(NAME) with a variable, and $$ with $."""
    return text.replace("$", "$$")


def _quoted(data: Any) -> Any:
    """kubectl reads YAML 1.1, in which a bare no or 1:30 is not text."""
    if isinstance(data, dict):
        return {key: _quoted(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_quoted, data))
    if isinstance(data, str):
        readable = "\n" in data and data.replace("\n", "").isprintable()
        return LiteralScalarString(data) if readable else DoubleQuotedScalarString(data)
    return data
