import pytest

from mpido.observations.read import read_observations
from mpido.observations.source import Source


@pytest.fixture
def read(tmp_path):
    """Save text or a dataset, and read it as a case would, with an error of 0.5 where none is given."""

    def read(content, wanted=None, defaults=None, **settings):
        path = tmp_path / "file"
        if isinstance(content, str):
            path.write_text(content)
        else:
            content.to_netcdf(path, engine="scipy")
        if defaults is None:
            defaults = dict.fromkeys(["u", "v", "eta", "temperature", "salinity", *(wanted or ())], 0.5)
        return read_observations([Source(path=path, **settings)], defaults, wanted)

    return read
