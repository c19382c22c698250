"""The kinds of model that a case may state."""

from collections.abc import KeysView, Mapping
from importlib.metadata import entry_points
from typing import Any

from mpido.models.column.model import ColumnModel
from mpido.models.equations.model import EquationsModel, SystemModel
from mpido.models.external.solver_model import SolverModel
from mpido.models.external.stored_model import StoredModel
from mpido.models.flow.model import FlowModel
from mpido.models.model import Model
from mpido.models.ocean.model import OceanModel
from mpido.settings.mistakes import Mistake

KINDS: list[type[Model]] = [
    FlowModel,
    OceanModel,
    ColumnModel,
    EquationsModel,
    SystemModel,
    SolverModel,
    StoredModel,
]


def register(kind: type[Model]) -> type[Model]:
    """Add a kind. Another package's is found, on every rank, by an entry point in the group mpido.kinds."""
    if kind not in KINDS:
        KINDS.append(kind)
    return kind


def model_keys() -> KeysView[str]:
    """Return the names of every kind's settings."""
    return {name: None for kind in KINDS for name in kind.model_fields}.keys()


def kind_of(tables: Mapping[str, Any]) -> type[Model]:
    """Return the kind that a candidate's tables select. Raises Mistake."""
    stated = {key for key, value in tables.items() if value is not None}
    if len(kinds := [kind for kind in KINDS if kind.table in stated]) != 1:
        raise Mistake((), f"a model needs just one of {', '.join(f'[{kind.table}]' for kind in KINDS)}")
    for key in sorted((model_keys() & stated) - kinds[0].model_fields.keys()):
        owners = " or ".join(f"[{kind.table}]" for kind in KINDS if key in kind.model_fields)
        raise Mistake((key,), f"it goes with {owners}, and not with [{kinds[0].table}]")
    return kinds[0]


for _plugin in entry_points(group="mpido.kinds"):
    register(_plugin.load())
