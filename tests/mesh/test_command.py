import sys

import h5netcdf
import numpy as np
import pyproj
import pytest
import xarray as xr
from matplotlib.image import imread
from support import call, mpido

from mpido.cli.main import main
from mpido.errors import InputError
from mpido.mesh import MeshSettings, build_mesh, open_mesh, read_mesh, write_mesh


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mesh")
    words = "--relief topobathy --resolution 3000 --channel -124.3 48.8 -124.3 48.3 --channel-depth 9"
    assert "open edges: west" in mpido("mesh", *words.split(), cwd=folder).stdout
    return folder


def test_the_command_stores_what_the_library_builds(folder):
    channel = {"points": [(-124.3, 48.8), (-124.3, 48.3)], "depth": 9}
    built = build_mesh(MeshSettings(relief="topobathy", resolution=3000, channels=[channel]))
    stored = read_mesh(folder / "mesh.nc")
    np.testing.assert_array_equal(stored.depth, built.depth)
    assert stored.describe() == built.describe()
    assert imread(folder / "mesh.png").std() > 0.1


def test_other_programs_find_the_same_places(folder):
    with xr.open_dataset(folder / "mesh.nc") as file:
        parameters = {key: value for key, value in file.crs.attrs.items() if key != "crs_wkt"}
        lon, lat = pyproj.Proj(pyproj.CRS.from_cf(parameters))(*np.meshgrid(file.x, file.y), inverse=True)
        np.testing.assert_allclose([file.depth.lon, file.depth.lat], [lon, lat], atol=1e-8)


def test_a_window_is_read_alone(folder):
    whole, stored = read_mesh(folder / "mesh.nc"), open_mesh(folder / "mesh.nc")
    for window in (np.s_[3:20, 5:9], np.s_[4:4, :]):
        np.testing.assert_array_equal(stored.depth_in(window), whole.depth[window])
    assert (stored.shape, stored.open_edges) == (whole.shape, whole.open_edges)


def test_an_edited_mesh_is_read_and_a_cut_one_refused(folder, tmp_path):
    file = xr.load_dataset(folder / "mesh.nc")
    file.depth[0, :2] = [np.nan, 7]
    file.to_netcdf(tmp_path / "edited.nc")
    assert read_mesh(tmp_path / "edited.nc").depth[:2, 0].tolist() == [0, 7]
    file.isel(x=slice(5, None)).to_netcdf(tmp_path / "cut.nc")
    with pytest.raises(InputError, match="cut or resampled"):
        read_mesh(tmp_path / "cut.nc")
    assert build_mesh(MeshSettings(depth=tmp_path / "cut.nc", resolution=3000)).depth.max() > 300


def test_other_files_and_formats_are_refused(folder, tmp_path):
    with pytest.raises(InputError, match="not written by"):
        read_mesh(folder / "mesh.png")
    write_mesh(read_mesh(folder / "mesh.nc"), tmp_path / "later.nc")
    with h5netcdf.File(tmp_path / "later.nc", "a") as file:
        file.attrs["mpido_mesh_format"] = 2
    with pytest.raises(InputError, match="format is 2"):
        read_mesh(tmp_path / "later.nc")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--relief topobathy", "mesh.nc exists"),
        ("--relief topobathy --out other.nc --picture mesh.png", "mesh.png exists"),
        ("--relief topobathy --out other.png", "a name of its own"),
        ("--relief topobathy --out mesh.nc/inner.nc", "cannot be written"),
        ("--depth mesh.nc --overwrite", "one of the inputs"),
        ("", "give a box"),
        ("--box 12 10 50 51", "--box: going east from 12 to 10"),
        ("--box 10 12 51 50", "--box: south"),
        ("--box 10 12 50 nan", "--box north: "),
        ("--box 10 12 50 51 --depth -5", "--depth: Input should be greater than 0"),
        ("--box 10 12 50 51 --channel 10 50 11", "two or more points"),
    ],
)
def test_bad_usage_changes_nothing(folder, monkeypatch, capsys, words, cause):
    monkeypatch.chdir(folder)
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert main(["mesh", "--resolution", "5000", *words.split()]) == 2
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_settings_survive_a_round_trip_and_find_their_files(tmp_path):
    settings = MeshSettings(
        box=[1, 2, 3, 4], resolution=9, relief="a.nc", coasts=["globe", "b.json"], depth=3
    )
    assert MeshSettings.model_validate_json(settings.model_dump_json()) == settings
    moved = settings.relative_to(tmp_path)
    assert (moved.relief, moved.coasts) == (str(tmp_path / "a.nc"), ("globe", str(tmp_path / "b.json")))


def test_settings_load_no_heavy_library():
    script = "import sys; from mpido.mesh import MeshSettings; print(*sys.modules)"
    assert not {"numpy", "pyproj", "xarray"} & set(call(sys.executable, "-c", script).stdout.split())
