"""What the kinds of model have in common whose grid is that of a NetCDF file."""

from abc import abstractmethod
from typing import TYPE_CHECKING, Self

from mpido.arrays import Array
from mpido.formulas.formula import Formula
from mpido.models.model import CaseContext, Model
from mpido.settings.mistakes import Mistake

if TYPE_CHECKING:
    from mpido.dynamics.state_space import OwnCells, Points
    from mpido.models.external.geometry import Geometry


class FileModel(Model):
    """A kind gives `geometry`. Where that is None, the defaults for a few plain numbers apply."""

    has_formulas = False
    vectors_follow_map = False

    @property
    @abstractmethod
    def geometry(self) -> "Geometry | None":
        """Its fields, as `read_geometry` finds them."""

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(self.geometry.fields) if self.geometry else ()

    @property
    def aliases(self) -> dict[str, str]:
        fields = self.geometry.fields if self.geometry else {}
        return {field.label: name for name, field in fields.items() if field.label not in fields}

    @property
    def units(self) -> dict[str, str]:
        return {name: field.units for name, field in self.geometry.fields.items()} if self.geometry else {}

    @property
    def points(self) -> int:
        return self.geometry.centres.wet.size if self.geometry else 1

    @property
    def map_values(self) -> int:
        if not (geometry := self.geometry):
            return super().map_values
        levels = (len(geometry.centres.wet) if own.has_depth else 1 for own in geometry.fields.values())
        return geometry.shown.size * sum(levels)

    @property
    def counts_seconds(self) -> bool:
        return bool(self.geometry and self.geometry.geographic)

    @property
    def is_gridded(self) -> bool:
        return self.geometry is not None

    @property
    def has_depth(self) -> bool:
        return bool(self.geometry and self.geometry.has_depth)

    @property
    def own_cells(self) -> "OwnCells | None":
        return self.geometry.output_grid(False).own if self.geometry else None

    def prepared(self, context: CaseContext) -> Self:
        if not self.geometry:
            return self
        first = context.first
        if first and first.is_gridded and bool(first.map_projection) != self.geometry.geographic:
            cause = "of this candidate and another, only one has longitudes and latitudes"
            raise Mistake((self.table,), cause)
        taken = {*self.parameters, *self.definitions}
        aliases = {label: Formula(name) for label, name in self.aliases.items() if label not in taken}
        model = self.model_copy(update={"definitions": aliases | self.definitions})
        model._map_projection = (first and first.map_projection) or self.geometry.own_map
        return model

    def unreadable(self, variable: str, points: "Points") -> dict[str, Array]:
        from mpido.models.external.cells import REASONS

        if not self.geometry:
            return {}
        found, *_ = self.geometry.weights_at(variable, points, self.map_projection).values()
        return {reason: found.faults == code for code, reason in enumerate(REASONS, 1)}
