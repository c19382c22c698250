"""The tables of NOAA's tide stations (CO-OPS), whose flags are columns with one letter for a name."""

from dataclasses import replace
from typing import Any

from mpido.io.settings import setting_for
from mpido.io.tables import Table
from mpido.io.tables.cells import MISSING
from mpido.observations.channel import Use
from mpido.observations.quality.adjusted import Uses
from mpido.observations.source import Source

# Flat, rate of change, limit (T once verified), inferred, maximum, minimum. Each is 1 if it is raised.
LETTERS = ("F", "R", "L", "T", "I", "X", "N")
PRODUCTS = ({"F", "R"}, {"I", "L"}, {"X", "R"})  # the letters of six-minute levels, hourly levels and weather
FLAG = {"standard_name": "status_flag", "flag_values": [0, 1], "flag_meanings": "pass fail", "CO-OPS": True}
QUALITY = {
    "long_name": "data quality",
    "flag_values": "p v",
    "flag_meanings": "preliminary verified",
    "CO-OPS": True,
}
LISTED = {"standard_name": "number_of_observations"}


def explained(table: Table, source: Source) -> tuple[Table, dict[str, dict[str, Any]]]:
    """Return the table, and the CF attributes that its columns would have, if it is from CO-OPS's API."""
    names = set(table.names) | {letter for letter in LETTERS if source.ignores(letter)}
    attributes: dict[str, dict[str, Any]] = {}
    if table.find("date_time", "water_level") and (
        any(p <= names for p in PRODUCTS) or {"Water Level", "Sigma"} <= names
    ):
        attributes = dict.fromkeys(LETTERS, FLAG)
        attributes |= {"Sigma": LISTED, "O": LISTED}  # the waves' spread and a count of outlying samples
        attributes["Quality"] = QUALITY
        if either := table.find("O or I", "O or I (for verified)"):  # the count O until the row is verified
            verified = table.text("Quality").str.lower() == "v" if "Quality" in names else False
            table = _with_column(
                table, either, table.text(either).where(verified & (table.text(either) != ""), "0")
            )
            attributes[either] = FLAG | {"units": ""}  # its brackets hold none
    elif {"t", "f"} <= names and table.text("f").str.fullmatch(r"(\d+(,[01]){1,3})?").all():  # its JSON
        counted = table.text("q") != "v" if "q" in names else False
        flags = table.text("f")
        flags = flags.mask(counted & (flags != ""), flags.str.replace(r"^\d+", "", regex=True))
        table = _with_column(table, "f", flags.str.contains("[1-9]").astype(int).astype(str))
        attributes |= {"f": FLAG, "q": QUALITY}
    return table, {name: found for name, found in attributes.items() if name in table.cells}


def with_preliminary(table: Table, source: Source) -> tuple[Table, Uses]:
    """Fill the gaps in the verified levels of the stations' web pages with the preliminary ones."""
    verified, preliminary = table.find("verified"), table.find("preliminary")
    if not verified or not preliminary or setting_for(source.rename, preliminary) is not None:
        return table, {}
    if table.units.get(verified) != table.units.get(preliminary):
        return table, {}
    levels = table.text(verified)
    table = _with_column(
        table, verified, levels.mask(levels.str.lower().isin(MISSING), table.text(preliminary))
    )
    uses = {verified: {preliminary: Use(True, f"where {verified} has a gap")}}
    return replace(table, cells=table.cells.drop(columns=preliminary)), uses


def _with_column(table: Table, name: str, cells: Any) -> Table:
    return replace(table, cells=table.cells.assign(**{name: cells}))
