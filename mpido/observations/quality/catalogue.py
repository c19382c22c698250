"""Which of a file's variables say something of the others' quality, and whose quality that is."""

import re
from collections.abc import Collection, Mapping

from mpido.errors import InputError
from mpido.io.tables import plain_name
from mpido.observations.quality.kinds import (
    PLAIN_WORDS,
    Ancillary,
    Attributes,
    Kind,
    grid_of,
    is_described_as_error,
    kind_of,
    kind_of_declared,
    name_words,
)
from mpido.observations.quality.meanings import UNFIT
from mpido.observations.quantities import ALIASES
from mpido.observations.source import Source, matching

MAX_SHARED = 200  # ancillary variables without an owner, each of which is tried on every variable
SPELT_OUT = "spelt out"  # the attribute with a plainer name, which a format may give one such as Qtemp
GHRSST = re.compile(r"(sses_bias|sses_standard_deviation|quality_level|l2p_flags)_(.+)")
OF_TEMPERATURE = (
    "sses_bias",
    "sses_standard_deviation",
    "analysis_error",
    "adjusted_standard_deviation_error",
)
PLACES = {
    "position": {"position", "pos", "location", "gps", "lat", "lon", "latitude", "longitude"},
    "time": {"time", "date", "juld"},
    "depth": {"depth", "deph", "z", "pres", "pressure"},
}
KIND_OF_NAME: dict[str, Kind] = {"flag": "flag", "error": "error"}
KIND_OF_SETTING: dict[str, Kind | None] = {"none": None, "bias": "bias", "correction": "bias"}


class Catalogue:
    """The ancillary variables of one file, by owner.

    `variables` gives the attributes of each variable or column, `units` among them. Those in `data` are
    known to be readings or coordinates, whatever their names suggest.
    """

    def __init__(self, variables: Mapping[str, Attributes], data: Collection[str], source: Source) -> None:
        self.variables, self.source = variables, source
        self._data = {
            plain_name(name) for name in [*data, *(source.variables or ()), *source.rename, *ALIASES]
        }
        self._renamed = {plain_name(old): new for old, new in source.rename.items()}
        self._named: dict[tuple[str, ...], list[str]] = {}
        for name, attributes in variables.items():
            if plain_name(name) in self._data or not kind_of(name, attributes):
                self._named.setdefault(name_words(name), []).append(name)
        self._linker = {other: name for name in variables for other in self._links(name)}
        self._found: dict[str, Ancillary] = {}
        self._owned: dict[str, list[Ancillary]] = {}  # by a variable's name, or by a key of `_subject`
        for name in variables:
            self._enter(name)
        if len(self._owned.get("", [])) > MAX_SHARED:
            ignored = re.sub(r"\d+", "*", self._owned[""][-1].name)
            raise InputError(
                f"{source.path}: over {MAX_SHARED} flags, masks or errors name no variable, such as "
                f'{self._owned[""][-1].name}; name them as in "u_qc", or set ignore = ["{ignored}"]'
            )

    def holds_readings(self, name: str) -> bool:
        """Say whether a variable may be offered. A count may, as it can be what a model predicts."""
        return name not in self._found or self._found[name].kind in ("listed", "rival")

    def of_variable(self, name: str, quantity: str) -> list[Ancillary]:
        """Return a variable's own ancillary variables, and then those that go with every variable."""
        found = [*self._owned.get(name, []), *self._declared(name), *self._owned.get(f"any {quantity}", [])]
        found += self._owned.get("", [])
        return list({ancillary.name: ancillary for ancillary in found if ancillary.name != name}.values())

    def of_coordinates(self, names: Collection[str], with_depth: bool) -> list[Ancillary]:
        """Return the ancillary variables of the time, the position and perhaps the depth."""
        owners = [*names, "any time", "any position"]
        if self.source.position is not None:  # which overrules the file's
            owners = [name for name in owners if not PLACES["position"] & set(name_words(name))]
        if with_depth:  # a depth is worked out from a pressure, and is as good as that
            pressures = [name for word in ("pres", "pressure") for name in self._named.get((word,), [])]
            owners += ["any depth", *filter(self._in_decibars, pressures)]
        found = [one for owner in owners for one in (*self._owned.get(owner, []), *self._declared(owner))]
        return list({ancillary.name: ancillary for ancillary in found}.values())

    def _in_decibars(self, name: str) -> bool:
        return bool(re.fullmatch("d(eci)?b(ars?)?|bar", str(self.variables[name].get("units")).lower()))

    def _links(self, name: str) -> list[str]:
        listed = str(self.variables.get(name, {}).get("ancillary_variables", ""))
        return [other for other in listed.replace(",", " ").split() if other in self.variables]

    def _declared(self, name: str) -> list[Ancillary]:
        """Return those that CF's `ancillary_variables` ties to a variable."""
        return [self._found[other] for other in self._links(name) if other in self._found]

    def _enter(self, name: str) -> None:
        """Work out a variable's kind and owner, if it is an ancillary one."""
        attributes, stated = self.variables[name], self._stated_kind(name)
        if not stated and (plain_name(name) in self._data or matching(self.source.quality, name) == "none"):
            return
        owners, rest = self._owners(attributes.get(SPELT_OUT, name))
        if self._renamed.get(plain_name(name)) == "flag":  # and so on the usual scale
            rest = ("flag",)
        unexplained = tuple(word for word in rest if word not in PLAIN_WORDS and not UNFIT.fullmatch(word))
        if rest[-2:] == ("flag", "w"):  # WOCE's
            unexplained = unexplained[:-1]
        if not owners and not grid_of(name) and (subject := _subject(name, unexplained)):
            owners, unexplained = [subject], ()
        linker = self._linker.get(name)
        kind = stated or kind_of(name, attributes, rest if owners else ())
        if kind is None and linker:
            kind = kind_of_declared(attributes, self.variables[linker])
        if kind is None:
            return
        if kind == "error":
            certain = not unexplained or bool(linker and is_described_as_error(attributes))
        else:  # a test may have any name
            is_own = bool(owners) and (len(rest) == 1 or not {"qartod", "test"}.isdisjoint(rest))
            certain = kind != "flag" or not unexplained or is_own or bool(linker) or "CO-OPS" in attributes
        shared = not owners and not linker
        self._found[name] = Ancillary(name, kind, attributes, rest, certain or bool(stated), shared)
        for owner in [""] if shared else owners:
            self._owned.setdefault(owner, []).append(self._found[name])

    def _stated_kind(self, name: str) -> Kind | None:
        if role := matching(self.source.quality, name):
            return KIND_OF_SETTING.get(role, "error")
        if renamed := KIND_OF_NAME.get(self._renamed.get(plain_name(name), "")):
            return renamed
        if isinstance(self.source.good_flags, dict) and matching(self.source.good_flags, name) is not None:
            kind = kind_of(name, self.variables[name])
            return kind if kind in ("mask", "drogue") else "flag"
        return None

    def _owners(self, name: str) -> tuple[list[str], tuple[str, ...]]:
        """Return the variables with the longest name that lies within this one, and the remaining words."""
        own = name_words(name)[:20]
        if grid_of(name) or "_".join(own) in ("quality_level", "analysis_error"):
            return [], own  # whatever the file calls u or level
        if channel := GHRSST.fullmatch("_".join(own)):
            return self._named.get(name_words(f"sea_surface_temperature_{channel[2]}"), []), name_words(
                channel[1]
            )
        bare = tuple(word for word in own if word not in PLAIN_WORDS)
        if bare != own and bare in self._named:  # as in temp_qc_2
            return self._named[bare], tuple(word for word in own if word in PLAIN_WORDS)
        for length in range(len(own) - 1, 0, -1):
            for start in range(len(own) - length + 1):
                part, rest = own[start : start + length], own[:start] + own[start + length :]
                if part in self._named:
                    return self._named[part], rest
        return [], own


def _subject(name: str, unexplained: tuple[str, ...]) -> str | None:
    """Return what an ancillary variable is about, where the file has no variable of that name."""
    if plain_name(name) in OF_TEMPERATURE:
        return "any temperature"
    for place, names in PLACES.items():
        if unexplained and set(unexplained) <= names:
            return f"any {place}"
    if alias := ALIASES.get("_".join(unexplained)):
        return f"any {alias[1].name}"
    return None
