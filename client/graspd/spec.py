"""The study spec: a study file without its `run` section."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictStr, model_validator

from graspd import limits
from graspd.fields import (
    Count,
    Duration,
    Integer,
    Keyword,
    Model,
    Name,
    Natural,
    Number,
    Params,
    StudyName,
    Value,
    keyword,
)
from graspd.rules import Constraint, Rule
from graspd.space import ChoiceParameter, Parameter, Space, check_tree, parents_first

SamplerName = Literal["auto", "grasp", "tpe", "gp", "random", "grid"]


def _short_for(key: str, accepted: Any) -> BeforeValidator:
    """Lets `sampler: gp` stand for `sampler: {name: gp}`. A `true` goes the same way, to be told the names."""
    return BeforeValidator(
        lambda value: {key: value} if isinstance(value, str | bool) else value, json_schema_input_type=accepted
    )


# Words in the name of a metric that is better when higher, and words that turn it round.
_SCORE = re.compile(r"acc(uracy)?|m?ap|auc|auroc|bleu|dice|f1|m?iou|ndcg|precision|psnr|r2|recall|reward|rouge|ssim")
_SHORTFALL = re.compile(r"loss|err(or)?|neg(ative)?|minus|gap|drop|time")


class Objective(Model):
    metric: Name = "value"
    goal: Annotated[Literal["minimize", "maximize"], Keyword] = "minimize"

    @property
    def sign(self) -> int:
        """A value times this is a loss: lower is better."""
        return 1 if self.goal == "minimize" else -1

    @model_validator(mode="after")
    def _check(self) -> Self:
        words = re.split(r"[\W_]+", self.metric.lower())
        is_score = any(map(_SCORE.fullmatch, words)) and not any(map(_SHORTFALL.fullmatch, words))
        if is_score and "goal" not in self.model_fields_set:
            raise ValueError(f"it would be minimised; write {{metric: {self.metric}, goal: maximize}}, or minimize")
        return self


class SamplerSpec(Model):
    name: Annotated[SamplerName, Keyword] = "auto"
    variant: Annotated[Literal["default", "paper"], Keyword] = "default"
    liar: Annotated[Literal["mean", "best", "worst", "believer"] | None, Keyword] = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.variant != "default" and self.name not in ("tpe", "gp"):
            raise ValueError(f"only tpe and gp have a variant, not {self.name}")
        if self.liar and self.name != "gp":
            raise ValueError(f"only gp has a liar, not {self.name}")
        return self


class Stop(Model):
    """The first of these to fire ends the study."""

    after: Duration | None = Field(None, description="Time during which trials were running.")
    target: Number | None = Field(None, description="A value that is good enough.")
    patience: Count | None = Field(None, description="Finished trials in a row with no new best.")


EarlyStoppingName = Literal["asha", "median"]
_REDUCTION = 3


class EarlyStopping(Model):
    name: Annotated[EarlyStoppingName, Keyword]
    min_step: Count = Field(1, description="No trial is stopped before this step.")
    reduction: Annotated[Integer, Field(ge=2, le=100)] = Field(
        _REDUCTION, description="asha keeps one trial in this many."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.name != "asha" and self.reduction != _REDUCTION:
            raise ValueError(f"only asha has a reduction, not {self.name}")
        return self


class Confirm(Model):
    """Spend the end of the budget rerunning the finalists and the baseline on fresh seeds."""

    top: Annotated[Integer, Field(ge=1, le=20)] = 3
    repeats: Annotated[Integer, Field(ge=2, le=100)] = 5


def _parsed_by(parse: Any) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _objective(short: str) -> dict[str, str]:
    """A metric's name alone, unless it was plainly meant as something else."""
    if keyword(short).partition(" ")[0] in ("minimize", "maximize", "min", "max"):
        raise ValueError(f"{short!r} would be a metric to minimise; for a goal write {{metric: NAME, goal: maximize}}")
    if "," in short:
        raise ValueError(f"{short!r} would be one metric; for several write [{short}]")
    return {"metric": short}


def _objectives(value: Any) -> Any:
    return [_objective(entry) if isinstance(entry, str) else entry for entry in _listed(value)]


_Expression = Annotated[StrictStr, Field(max_length=limits.RULE_LENGTH)]
_Rule = Annotated[_Expression, _parsed_by(Rule)]
_Bound = Annotated[_Expression, _parsed_by(Constraint.parse)]
_OneOrMore = BeforeValidator(_listed, json_schema_input_type=list[_Expression] | _Expression)


def _check_rule(rule: Rule, space: Space) -> None:
    if unknown := rule.names - space.keys():
        split = [name for name in space if min(unknown) in name and name in rule.text and name not in rule.names]
        advice = f"; write `{split[0]}`, in backticks" if split else ""
        raise ValueError(f"require: {rule.text!r} names {min(unknown)}, which is not a parameter{advice}")
    for name, value in rule.matches():
        # A misspelt value would switch the rule off, or a whole branch, without a word.
        if isinstance(listed := space.get(name), ChoiceParameter) and value not in listed.values:
            raise ValueError(f"require: {rule.text!r} tests {name} for {value!r}, which is not one of its values")


def _check_bound(bound: Constraint, space: Space) -> None:
    if bound.metric in space:
        raise ValueError(f"constraints: {bound.metric} is a parameter, so its bound goes under require")
    names = set(re.findall(r"[^\W\d][\w.]*", bound.metric))
    on_params = bool(names) and names <= space.keys()
    if re.search(r"[+*]" if on_params else r" [-+*/] ", bound.metric):
        advice = "a rule on params goes under require" if on_params else "report it under a name of its own"
        raise ValueError(f"constraints: {bound.metric} is a formula, not a metric; {advice}")


class StudySpec(Model):
    """One search over a space."""

    name: StudyName
    space: Annotated[
        dict[Name, Parameter],
        Field(min_length=1, max_length=limits.PARAMETERS, fail_fast=True),
        AfterValidator(check_tree),
    ]
    objective: Annotated[
        list[Objective],
        Field(min_length=1, max_length=limits.OBJECTIVES),
        BeforeValidator(_objectives, json_schema_input_type=Objective | list[Objective | str] | str),
    ] = Field(default_factory=lambda: [Objective()])
    sampler: Annotated[SamplerSpec, _short_for("name", SamplerSpec | SamplerName)] = Field(default_factory=SamplerSpec)
    seed: Natural | None = None
    max_trials: Count | None = None
    max_parallel: Count | None = None
    stop: Stop = Field(default_factory=Stop)
    require: Annotated[list[_Rule], Field(max_length=limits.RULES), _OneOrMore] = Field(default_factory=list)
    constraints: Annotated[list[_Bound], Field(max_length=limits.RULES), _OneOrMore] = Field(default_factory=list)
    early_stopping: Annotated[EarlyStopping | None, _short_for("name", EarlyStopping | EarlyStoppingName | None)] = None
    confirm: Confirm | None = None
    fingerprint: Name | None = Field(None, description="A digest of the study file's `run` section.")

    @cached_property
    def order(self) -> list[str]:
        return parents_first(self.space)

    @cached_property
    def bounds(self) -> list[Constraint]:
        return [Constraint.parse(text) for text in self.constraints]

    @cached_property
    def needed_metrics(self) -> list[str]:
        """What every result has to report."""
        return list(dict.fromkeys([each.metric for each in self.objective] + [each.metric for each in self.bounds]))

    @cached_property
    def has_baseline(self) -> bool:
        return any(parameter.has_default for parameter in self.space.values())

    @property
    def confirm_trials(self) -> int:
        """The end of the budget that `confirm` sets aside."""
        return (self.confirm.top + self.has_baseline) * self.confirm.repeats if self.confirm else 0

    @cached_property
    def _rules(self) -> list[Rule]:
        return [Rule(text) for text in self.require]

    def check_rules(self, params: Params) -> None:
        for rule in self._rules:
            if not rule.holds(params):
                raise ValueError(f"it breaks the rule {rule.text!r}")

    def point(self, given: Mapping[str, Value]) -> Params:
        """`given` as a point of the space, with defaults filled in. Raises ValueError, naming the parameter."""
        if unknown := given.keys() - self.space.keys():
            raise ValueError(f"{min(unknown)} is not a parameter of the study")
        point: Params = {}
        for name in self.order:
            parameter = self.space[name]
            try:
                if parameter.when and not parameter.is_active(point):
                    if name in given:
                        raise ValueError("its `when` makes it inactive here, so leave it out")
                elif name in given or parameter.has_default:
                    point[name] = parameter.canonical(given.get(name, parameter.default))
                else:
                    raise ValueError("it has no value and no default")
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return {name: point[name] for name in self.space if name in point}

    @model_validator(mode="after")
    def _check(self) -> Self:
        metrics = [objective.metric for objective in self.objective]
        if len(set(metrics)) < len(metrics):
            raise ValueError("objective: a metric is listed twice")
        needs_one = {
            "stop.target": self.stop.target,
            "stop.patience": self.stop.patience,
            "early_stopping": self.early_stopping,
            "confirm": self.confirm,
        }
        for key, setting in needs_one.items():
            if setting is not None and len(metrics) > 1:
                raise ValueError(f"{key}: it ranks trials by one objective, and the study has {len(metrics)}")
        for rule in self._rules:
            _check_rule(rule, self.space)
        for low in self.bounds:
            _check_bound(low, self.space)
            for high in self.bounds:
                opposed = low.metric == high.metric and low.comparison[0] == ">" and high.comparison[0] == "<"
                if opposed and not (low.bound < high.bound or (low.holds(high.bound) and high.holds(low.bound))):
                    raise ValueError(f"constraints: no value of {low.metric} meets them all")
        if self.confirm and (self.max_trials or 0) < self.confirm_trials + self.confirm.top:
            least = self.confirm_trials + self.confirm.top
            raise ValueError(f"confirm: it takes {self.confirm_trials} trials, so max_trials must be {least} or more")
        return self
