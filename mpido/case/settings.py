"""The settings of a case that all its candidates share."""

from typing import Annotated, Any

from pydantic import Field, field_validator

from mpido.assimilation.experiment import Changes, ExperimentSettings
from mpido.selection.rival.settings import DataDrivenSettings
from mpido.settings.sections import Label, Section, setting

MAX_CANDIDATES = 1000


class RefinementSettings(Section):
    """For a grid whose spacing is "auto"."""

    budget: float = setting(15.0, "The most that it may cost in all, in runs on its first grid.", ge=1)
    done: dict[str, Annotated[int, Field(ge=0, le=20)]] = setting(
        {}, "How often each candidate's grid has been refined. A run notes this by itself."
    )


class CaseSettings(ExperimentSettings):
    title: str = setting("", "A line to head the report.", max_length=500)
    petsc: str = setting("", 'Options for PETSc, such as "-pc_type gamg".')
    retire: float = setting(
        0.0,
        "Set a candidate aside while its log odds against an adequate leader are below minus this, such as "
        "10. Zero runs them all to the end.",
        ge=0,
    )
    blend: bool | list[str] = setting(
        False,
        "Merge candidates that differ only in formulas into one, and learn their weights. A list names the "
        'sets of alternatives to merge, "candidates" being one.',
    )
    proposals: int = setting(
        8,
        "The members of each family that a run starts with, and that a round adds.",
        ge=1,
        le=MAX_CANDIDATES,
    )
    maps: int | None = setting(
        None,
        "At about how many times a model with a grid of its own keeps its maps, at most. By default, as "
        "many as make 20 million values.",
        ge=1,
    )
    refinement: RefinementSettings = setting(RefinementSettings(), "Finding a grid that is fine enough.")
    data_driven: DataDrivenSettings = setting(DataDrivenSettings(), "A rival with no physics.")
    candidates: dict[Label, Changes] = setting({}, "Each candidate's changes to the model's settings.")
    alternatives: dict[str, dict[Label, Changes]] = setting(
        {}, "Sets of named changes. Each choice of one from every set is a candidate, named by joining them."
    )

    @field_validator("blend", mode="before")
    @classmethod
    def _names_as_text(cls, given: Any) -> Any:
        named = isinstance(given, str) and given.lower() not in ("true", "false", "yes", "no", "on", "off")
        return [name.strip() for name in given.split(",")] if named else given
