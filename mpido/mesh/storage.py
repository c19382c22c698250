"""Meshes as CF NetCDF files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5netcdf
import numpy as np
import pyproj

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.io.files import atomically
from mpido.mesh.map_projection import MAX_CELLS, MapProjection
from mpido.mesh.mesh import EDGES, Mesh, Window
from mpido.version import VERSION

FORMAT = 1


@dataclass(frozen=True, eq=False)
class StoredMesh(MapProjection):
    """A mesh whose depths stay in its file until a window of them is asked for."""

    path: Path
    notes: tuple[str, ...]

    def depth_in(self, window: Window) -> Array:
        with _opened(self.path) as file:
            variable = file["depth"]
            depth = np.array(variable[window[::-1]].T, dtype=float, order="C")
            depth[np.isnan(depth) | (depth == variable.attrs.get("_FillValue", 0))] = 0
        if not ((depth >= 0) & (depth < np.inf)).all():
            raise InputError(f"{self.path}: a depth is negative or infinite; land is 0")
        return depth

    @property
    def open_edges(self) -> tuple[str, ...]:
        return tuple(name for name, edge in EDGES.items() if self.depth_in(edge).any())


def open_mesh(path: str | Path) -> StoredMesh:
    """Read a mesh's map and grid, and none of its depths."""
    path = Path(path)
    with _opened(path) as file:
        ny, nx = file["depth"].shape
        spacing, projection = float(file.attrs["spacing"]), str(file["crs"].attrs["proj_string"])
        if file["depth"].dimensions != ("y", "x") or not 0 < nx * ny <= MAX_CELLS:
            raise InputError(
                f"{path}: depth must have the dimensions (y, x), and at most {MAX_CELLS:,} cells"
            )
        notes = tuple(str(file.attrs.get("comment", "")).splitlines())
        mesh = StoredMesh(projection, spacing, (nx, ny), path, notes)
        if not (spacing > 0 and np.allclose(file["x"][:], mesh.x) and np.allclose(file["y"][:], mesh.y)):
            raise InputError(f"{path}: it has been cut or resampled; give it to 'mpido mesh --depth' instead")
        pyproj.Proj(projection)
    return mesh


def read_mesh(path: str | Path) -> Mesh:
    stored = open_mesh(path)
    depth = stored.depth_in((slice(None), slice(None)))
    if not depth.any():
        raise InputError(f"{path}: it has no water")
    return Mesh(stored.projection, stored.spacing, stored.shape, depth, stored.notes)


@contextmanager
def _opened(path: Path) -> Iterator[h5netcdf.File]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with path.open("rb") as stream, h5netcdf.File(stream, "r") as file:
            if (found := file.attrs["mpido_mesh_format"]) != FORMAT:
                raise InputError(f"{path}: its mesh format is {found}, and this mpido reads {FORMAT}")
            yield file
    except (OSError, KeyError, ValueError, TypeError, pyproj.exceptions.CRSError):
        raise InputError(f"{path}: it is damaged, or was not written by 'mpido mesh'") from None


def write_mesh(mesh: Mesh, path: str | Path, overwrite: bool = False) -> None:
    path = Path(path)
    lon, lat = mesh.to_lonlat(mesh.x, mesh.y[:, None])
    with new_file(path, overwrite) as draft, h5netcdf.File(draft, "w", locking=False) as file:
        file.attrs.update(
            Conventions="CF-1.8",
            title="An ocean domain for mpido",
            source=f"mpido {VERSION}",
            comment="\n".join(mesh.notes),
            mpido_mesh_format=FORMAT,
            spacing=mesh.spacing,
        )
        file.dimensions = {"x": mesh.shape[0], "y": mesh.shape[1]}
        crs = file.create_variable("crs", (), "i4")
        crs.attrs.update(pyproj.CRS(mesh.projection).to_cf(), proj_string=mesh.projection)
        for name, dimensions, values, standard_name, units in [
            ("x", ("x",), mesh.x, "projection_x_coordinate", "m"),
            ("y", ("y",), mesh.y, "projection_y_coordinate", "m"),
            ("lon", ("y", "x"), lon, "longitude", "degrees_east"),
            ("lat", ("y", "x"), lat, "latitude", "degrees_north"),
            ("depth", ("y", "x"), mesh.depth.T, "sea_floor_depth_below_mean_sea_level", "m"),
        ]:
            variable = file.create_variable(name, dimensions, "f8", data=values)
            variable.attrs.update(standard_name=standard_name, units=units)
        file["depth"].attrs.update(
            positive="down", comment="0 on land", coordinates="lon lat", grid_mapping="crs"
        )


def refuse_to_replace(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another name, or give --overwrite")


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a draft that becomes `path`."""
    try:
        refuse_to_replace(path, overwrite)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomically(path) as draft:
            yield draft
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror or error}") from None
