"""A column's files, and what is said of bad ones."""

import numpy as np
import pytest
from columns import DAY, carried, case_of, dynamics_of, profile
from pycoare import coare_36
from support import SHARED, needs_shared

from mpido import Case, InputError
from mpido.assimilation.schedule import plan_schedule
from mpido.models.column.bulk import BulkFluxes
from mpido.observations.read import read_as_given
from mpido.observations.source import Source

PROFILES = """\
# two casts, the second from the bottom up
2020/06/01 00:00:00  2 2
 -0.0   12.0
 -100   10.0
2020/06/03 00:00:00  3 1
 -100   10.0
 -50    11.0
 -1.0   14.0
"""
WEATHER = """\
time,wind_u (m/s),wind_v (m/s),air_temperature (K),relative_humidity (%),longwave (W/m2),shortwave (W/m2)
2020-06-01T00:00Z,6,-8,290.15,70,350,0
2020-06-02T00:00Z,6,-8,290.15,70,350,0
"""
CHECKED = {"time": {"start": "2020-06-01", "end": "10 d", "every": "1 d"}}


def series(days, *values):
    return "".join(f"2020-06-{day:02d} 00:00:00  {' '.join(map(str, values))}\n" for day in days)


def test_gotm_profiles_and_series_are_read_by_their_usual_names(tmp_path):
    (tmp_path / "t_prof.dat").write_text(PROFILES)
    (tmp_path / "momentum_flux.dat").write_text(series([1, 2], 0.1, "-2e-01"))
    casts = read_as_given([Source(path=tmp_path / "t_prof.dat").with_depths_kept()]).table
    found = sorted(zip(casts["time"].dt.day, casts["depth"], casts["value"], strict=True))
    assert found == [(1, 0, 12), (1, 100, 10), (3, 1, 14), (3, 50, 11), (3, 100, 10)]
    stress = read_as_given([Source(path=tmp_path / "momentum_flux.dat")]).table
    assert dict(zip(stress["variable"], stress["value"], strict=True)) == {"stress_u": 0.1, "stress_v": -0.2}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3 1", "4 1", "line 5: this profile is to have 4 rows, but 3 follow"),
        ("-50    11.0", "-50", "line 7: it has 1 cells"),
        ("-50    11.0", "-50 1l.0", "line 7"),
        ("-50 ", "50 ", "line 7: height '50' is above the surface"),
        ("06/03", "06/33", "line 5"),
    ],
)
def test_a_damaged_profile_is_named_by_its_line(tmp_path, old, new, message):
    (tmp_path / "t_prof.dat").write_text(PROFILES.replace(old, new))
    with pytest.raises(InputError, match=message):
        read_as_given([Source(path=tmp_path / "t_prof.dat")])


def test_files_start_a_column_force_it_and_can_be_relaxed_to(tmp_path):
    (tmp_path / "t_prof.dat").write_text(PROFILES)
    (tmp_path / "q.dat").write_text(series([1], 0) + series([3], 200))
    files = ["t_prof.dat", {"path": "q.dat", "rename": {"1": "heat_flux"}}]
    column = {"files": files, "temperature": {"initial": None}, "surface": {"shortwave": 0}}
    dynamics = dynamics_of(column, tmp_path)
    levels = dynamics.model.levels
    first, last = (profile(dynamics, carried(dynamics, *end), "temperature") for end in ((), [2 * DAY]))
    np.testing.assert_allclose(first, 12 - levels.centres / 50)
    assert (last - first) @ levels.thickness * dynamics.seawater.heat_capacity == pytest.approx(200 * DAY)

    column = {"files": files[:1], "temperature": {"source": "(given_temperature - temperature) / 3600"}}
    dynamics = dynamics_of(column | {"mixing": {"scheme": "none"}}, tmp_path)
    relaxed = profile(dynamics, carried(dynamics, 3 * DAY), "temperature")
    np.testing.assert_allclose(relaxed, np.interp(levels.centres, [1, 50, 100], [14, 11, 10]), atol=0.01)


@pytest.mark.parametrize("sea", [10.3, 16.2, 21.7])
def test_weather_gives_the_fluxes_of_coare_at_the_seas_own_temperature(tmp_path, sea):
    (tmp_path / "weather.csv").write_text(WEATHER)
    dynamics = dynamics_of({"files": ["weather.csv"], "temperature": {"initial": sea}}, tmp_path)
    change, levels = carried(dynamics, 60.0) - carried(dynamics), dynamics.model.levels
    heat, north = (profile(dynamics, change, name) @ levels.thickness / 60 for name in ("temperature", "v"))
    exact = coare_36([10.0], t=[17.0], rh=[70.0], p=[1013.25], ts=[sea], zt=[2], zq=[2], jcool=0).fluxes
    radiation = 0.97 * (350 - 5.67e-8 * (sea + 273.15) ** 4)
    assert heat * dynamics.seawater.heat_capacity == pytest.approx(radiation - exact.hsb - exact.hlb, abs=2)
    assert north * dynamics.seawater.density == pytest.approx(-0.8 * exact.tau, rel=0.02)


def test_a_climatology_repeats_with_the_year(tmp_path):
    (tmp_path / "seasons.csv").write_text("depth,winter,summer\n-100,1,1\n0,3,7\n")
    seasons = case_of({"climatologies": {"c": "seasons.csv"}}, tmp_path).truth.inputs["c"]
    days = np.array([-60.7, 30.6, 122, 122 + 3652.4])  # from 1 June: the middles of the halves, and between
    np.testing.assert_allclose(
        seasons.at(DAY * days)[:, [0, -1]], [[3, 1], [5, 1], [7, 1], [7, 1]], atol=0.02
    )


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"files": ["short/swr.dat"]}, "shortwave in .* runs from 2020-06-01 00:00 to 2020-06-03 00:00, but"),
        ({"files": ["gap/swr.dat"]}, "has nothing between 2020-06-03 00:00 and 2020-06-10 00:00"),
        ({"files": ["short/swr.dat", "gap/swr.dat"]}, r"files\[2\]: .* gives shortwave, which the case has"),
        ({"files": ["absent.dat"]}, r"column.files\[1\]: .*absent.dat: No such file"),
        ({"files": [{"path": "gap/swr.dat", "rename": {"1": "heat_flux"}}]}, "surface.shortwave: no file"),
        ({"files": [{"path": "weather.csv", "ignore": ["longwave"]}]}, "also need longwave or net_longwave"),
        ({"files": [{"path": "weather.csv", "ignore": ["wind_v"]}]}, "they lack wind_v"),
        ({"temperature": {"initial": 290}}, "temperature.initial: 290 is 290 somewhere, but must be from -3"),
        ({"salinity": {"initial": None}}, "column.salinity: give initial"),
        ({"mixing": {"diffusivity": "1e-5 - 1e-6 * depth"}}, "mixing.diffusivity: .* must be from 0"),
        ({"surface": {"heat_flux": "hat"}}, "surface.heat_flux: hat has no value here"),
        ({"tracers": {"P": {"initial": 1, "source": "-0.1 * P"}}}, "Rates are per second"),
        ({"tracers": {"P": {"initial": 1, "sinking": 5}}}, "P.sinking: 5 is 5 somewhere"),
        ({"tracers": {"light": {"initial": 1}}}, "light already has a meaning"),
        ({"physics": False}, "needs tracers"),
        ({"position": [50, -145]}, "longitude and then the latitude"),
    ],
)
def test_mistakes_are_named(tmp_path, column, message):
    for name, days in {"short": [1, 2, 3], "gap": [1, 2, 3, 10, 11]}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name / "swr.dat").write_text(series(days, 100))
    (tmp_path / "weather.csv").write_text(WEATHER)
    with pytest.raises(InputError, match=message):
        plan_schedule(case_of(column, tmp_path, **CHECKED))


def test_readings_far_away_or_too_deep_are_left_out(tmp_path):
    rows = ["-30,45.1,5", "-30,45.1,150", "-33,45,5"]
    lines = ["time,lon,lat,depth (m),temperature (degC)", *(f"2020-06-02T00:00Z,{row},20" for row in rows)]
    (tmp_path / "casts.csv").write_text("\n".join(lines))
    readings = plan_schedule(
        case_of({}, tmp_path, observations={"files": [{"path": "casts.csv", "error": 0.1}]})
    ).readings
    assert (len(readings), dict(readings.rejected)) == (1, {"outside_domain": 1, "beyond_levels": 1})


@needs_shared
@pytest.mark.slow
def test_papas_weather_gives_its_published_fluxes(monkeypatch):
    """PMEL used an earlier COARE, with a cool skin, on sensors some 4 m up."""
    monkeypatch.chdir(SHARED / "data" / "column" / "papa")
    names = ["t_prof", "s_prof", "swr", "heat_flux", "momentum_flux", "u10", "airt", "airp", "lwr"]
    files = [
        *(f"{name}.dat.gz" for name in names),
        {"path": "hum.dat.gz", "rename": {"1": "specific_humidity"}},
    ]
    inputs = Case.load("papa", {"column.files": files}).truth.inputs
    bulk, times = BulkFluxes(inputs, 50.1, 2.0), 7 * 3600.0 * np.arange(1200)
    found = [
        bulk.at(time, sea[:1]) for time, sea in zip(times, inputs["given_temperature"].at(times), strict=True)
    ]
    for name, within in {"heat_flux": 12, "stress_u": 0.03}.items():
        misses = [own[name] for own in found] - inputs[name].at(times)
        assert np.sqrt(np.mean(misses**2)) < within
