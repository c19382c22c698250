"""The table `[solver]` of a case."""

from typing import Annotated, Any

from pydantic import Field, PositiveFloat, ValidationInfo, field_validator

from mpido.settings.mistakes import suggestion
from mpido.settings.sections import Duration, File, Name, Section, setting

Limit = Annotated[float, Field(allow_inf_nan=True)]


class SolverSettings(Section):
    """A program of your own that carries a restart file through time. It needs `--allow-commands`."""

    command: list[str] = setting(
        ...,
        "The program and its arguments, run in the case's folder without a shell. {state}, {parameters}, "
        "{start}, {end}, {folder} and {member} are filled in. The launcher goes first, or where the word "
        "{launch} stands.",
        min_length=1,
        max_length=1000,
    )
    state: File = setting(..., "The first state, as NetCDF. Each member has a copy.")
    variables: list[Name] = setting(..., "Those of the file that readings may correct.", min_length=1)
    bounds: dict[Name, tuple[Limit, Limit]] = setting(
        {}, "The least and the greatest value that a correction may give a variable, in the file's units."
    )
    scales: dict[Name, PositiveFloat] = setting(
        {}, "The typical size of a variable's variations. On a grid, the default is that of the first state."
    )
    constants: dict[Name, Any] = setting(
        {}, "Further entries for {parameters}, such as text or lists. Text may also stand in `parameters`."
    )
    timeout: Duration | None = setting(
        None, "The wall time after which a call has hung. By default, ten times what such calls have taken."
    )
    ranks: int = setting(
        1, "The MPI ranks of one call, for a solver that is itself parallel.", ge=1, le=100_000
    )
    launcher: list[str] = setting(
        [], "What starts those; -n RANKS is added. By default srun within a SLURM job, and else mpiexec."
    )

    @field_validator("command", "launcher", mode="before")
    @classmethod
    def _words(cls, words: Any) -> Any:
        if isinstance(words, str):
            raise ValueError('there is no shell, so give a list of words, such as ["./advance", "{state}"]')
        if not isinstance(words, list | tuple):
            return words
        if any("\0" in str(word) for word in words):
            raise ValueError("a word cannot hold a null character")
        return [word if isinstance(word, list | dict | bool) else str(word) for word in words]

    @field_validator("command")
    @classmethod
    def _names_the_state(cls, words: list[str]) -> list[str]:
        if not any("{state}" in word or "{folder}" in word for word in words):
            raise ValueError('it must tell the program which file to carry on: add "{state}"')
        return words

    @field_validator("variables")
    @classmethod
    def _distinct(cls, names: list[str]) -> list[str]:
        return list(dict.fromkeys(names))

    @field_validator("bounds", "scales")
    @classmethod
    def _of_variables(cls, values: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        variables = info.data.get("variables", values)
        for name, value in values.items():
            if name not in variables:
                raise ValueError(f"{name} is not one of solver.variables; {suggestion(name, variables)}")
            if isinstance(value, tuple) and not value[0] < value[1]:
                raise ValueError(f"the first bound of {name} must be below the second")
        return values
