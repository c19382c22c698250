"""The carried Taylor-Green vortex of speed_steps.py in OpenFOAM's icoFoam, on the same grid."""

import os
import re
import resource
import subprocess
import tempfile
from pathlib import Path

import numpy as np

SIDES = {
    "west": ("east", "0 4 7 3"),
    "east": ("west", "1 2 6 5"),
    "south": ("north", "0 1 5 4"),
    "north": ("south", "3 7 6 2"),
}


def _files(size, cells, viscosity, end, steps, velocity):
    corners = [(x, y, z) for z in (0, 1) for x, y in ((0, 0), (size[0], 0), size, (0, size[1]))]
    patches = "".join(
        f"{side} {{type cyclic; neighbourPatch {other}; faces (({face}));}}"
        for side, (other, face) in SIDES.items()
    )
    edges = (
        "boundaryField {"
        + "".join(f"{side} {{type cyclic;}}" for side in SIDES)
        + "defaultFaces {type empty;}}"
    )
    vectors = "\n".join(f"({u:.12g} {v:.12g} 0)" for u, v in velocity)
    solver = "{solver GAMG; smoother DICGaussSeidel; tolerance 1e-6; relTol %g;}"
    return {
        "system/blockMeshDict": f"vertices ({' '.join(f'({x} {y} {z})' for x, y, z in corners)});"
        f"blocks (hex (0 1 2 3 4 5 6 7) ({cells[0]} {cells[1]} 1) simpleGrading (1 1 1));"
        f"boundary ({patches});",
        "system/controlDict": "startFrom startTime; startTime 0; stopAt endTime;"
        f"endTime {end}; deltaT {end / steps};"
        f"writeControl timeStep; writeInterval {steps}; writePrecision 10;",
        "system/fvSchemes": "ddtSchemes {default backward;} gradSchemes {default Gauss linear;}"
        "divSchemes {default Gauss linear;} laplacianSchemes {default Gauss linear orthogonal;}"
        "interpolationSchemes {default linear;} snGradSchemes {default orthogonal;}",
        "system/fvSolution": f"solvers {{p {solver % 0.05} pFinal {solver % 0.001}"
        "U {solver smoothSolver; smoother symGaussSeidel; tolerance 1e-6; relTol 0;}}"
        "PISO {nCorrectors 2; nNonOrthogonalCorrectors 0; pRefCell 0; pRefValue 0;}",
        "constant/transportProperties": f"nu [0 2 -1 0 0 0 0] {viscosity};",
        "0/p": f"dimensions [0 2 -2 0 0 0 0]; internalField uniform 0; {edges}",
        "0/U": f"dimensions [0 1 -1 0 0 0 0]; "
        f"internalField nonuniform List<vector> {len(velocity)} ({vectors}); {edges}",
    }


def taylor_green(size, cells, viscosity, end, steps):
    y, x = np.pi * (np.indices(cells[::-1]).reshape(2, -1) + 0.5) * size[0] / cells[0]
    velocity = np.column_stack([1 + np.sin(x) * np.cos(y) / 2, -np.cos(x) * np.sin(y) / 2])
    environment = {"WM_PROJECT_DIR": "/usr/share/openfoam", **os.environ}
    with tempfile.TemporaryDirectory() as folder:
        for name, text in _files(size, cells, viscosity, end, steps, velocity).items():
            path, kind = (
                Path(folder, name),
                {"0/p": "volScalarField", "0/U": "volVectorField"}.get(name, "dictionary"),
            )
            path.parent.mkdir(exist_ok=True)
            path.write_text(
                f"FoamFile {{version 2.0; format ascii; class {kind}; object {path.name};}}\n{text}\n"
            )
        for program in ("blockMesh", "icoFoam"):
            before = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
            subprocess.run([program], cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        seconds = resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime - before
        found = re.findall(r"^\((\S+) ", Path(folder, f"{end:g}", "U").read_text(), re.MULTILINE)
    exact = 1 + np.exp(-2 * np.pi**2 * viscosity * end) * np.sin(x - np.pi * end) * np.cos(y) / 2
    return {
        "settings": f"{steps} steps",
        "seconds": seconds,
        "error": float(np.abs(np.array(found, float) - exact).max()),
    }
