"""What the stored files hold, key by key. docs/storage.md describes the files.

All that is written or read passes through these, so a class in memory cannot change a file unnoticed. A
change here is a new format: raise `formats.FORMAT`, and add to `migrations.py`.
"""

from typing import Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict

Tables = dict[str, Any]  # laid out like a case file
Settings = dict[str, Any]  # by dotted key


class Schema(BaseModel):
    model_config = ConfigDict(extra="forbid", from_attributes=True, defer_build=True)

    @classmethod
    def plain(cls, value: Any) -> dict[str, Any]:
        """Return a dictionary or an object with these fields, checked, as JSON can hold it."""
        return cls.model_validate(value).model_dump()


class StoredCase(Schema):
    name: str
    tables: Tables  # with all changes made
    folder: str  # that its paths start from
    changes: list[tuple[str, Any]] | None  # those made by --set, if they are known
    inputs: dict[str, str]  # by a file's name in the tables, the run's own copy


class StoredRound(NamedTuple):
    draws: int
    mean: list[float]
    factor: list[list[float]]


class StoredFamily(Schema):
    name: str
    weight: float
    priors: dict[str, tuple[str, float, float]]  # each one's kind, and its two numbers
    rounds: list[StoredRound]
    members: dict[str, list[float]]


class StoredBlend(NamedTuple):
    name: str
    choices: list[str]
    parameters: list[str]
    points: list[list[float]]
    priors: list[float]


class StoredFrame(Schema):
    origin: str | None = None  # the date of t = 0
    chart: tuple[str, float, list[int]] | None = None  # the projection, the spacing and the shape
    geographic: bool = True  # of the readings' positions
    units: dict[str, str] = {}  # an ocean's, by variable


class StoredCounts(Schema):
    read: int
    used: int
    rejected: dict[str, int]


class StoredTruth(Schema):
    model: str
    parameters: dict[str, float]
    changed: bool


class StoredForecast(Schema):
    leads: list[float]
    training: int


class StoredFingerprint(Schema):
    """Every setting that results depend on."""

    until: float  # the time up to which forcing is compared
    settings: Settings
    truth: Settings | None
    candidates: dict[str, Settings]


class StoredRival(Schema):
    first: int
    states: int
    readings: int
    log_likelihoods: list[float]
    persistence: float
    failed: str | None


class StoredTraits(Schema):
    cells_across: float | None
    priors: dict[str, tuple[str, float, float]]
    turns: dict[str, float]
    spacing: float | None = None


class RunFile(Schema):
    """pieces/run.json. `manifest.Manifest` says what each key means."""

    version: str
    method: int
    case: StoredCase
    weights: dict[str, float]
    variables: list[str]
    gridded: bool
    times: list[float]
    starts: list[int]
    observations: StoredCounts
    observed: list[str]
    truth: StoredTruth | None
    frame: StoredFrame
    forecast: StoredForecast | None
    error_scales: list[float]
    added: dict[str, StoredCase]
    families: dict[str, StoredFamily]
    blends: dict[str, list[StoredBlend]]
    traits: dict[str, StoredTraits] = {}
    fingerprint: StoredFingerprint | None
    readings: dict[str, str]
    retired: dict[str, int]
    rival: StoredRival | None
    finished: bool
    recomputing: bool
    published: int


class StoredRecord(Schema):
    """One cycle's entry among a segment's `records`."""

    time: float
    log_likelihood: float
    evidence_noise: float
    modes: int
    truncation: float
    components: int
    noise_level: float
    parameters: dict[str, tuple[float, float]]
    p_values: dict[str, float]
    failed_tests: list[str]
    outliers: list[int]
    circular: list[str]
    learned: dict[str, tuple[float, float]] = {}
    solver_failures: dict[str, int] = {}
    chi_squares: dict[str, tuple[int, float]] = {}
    growth: float | None = None
    is_rough: bool = False
    breach: str = ""
    is_fitted: bool = False
    cells_across: float | None = None


class FailureFile(Schema):
    """failure.json, in a candidate's folder."""

    time: float
    reason: str


class SmoothedFile(Schema):
    """parameters.json, beside a candidate's smoothed segments."""

    parameters: list[dict[str, tuple[float, float]]]  # by cycle: each one's mean and standard deviation


class ReadingsNote(Schema):
    """What the metadata of a table of readings hold."""

    geographic: bool
    files: list[str]
    left_out: list[tuple[str, str, int]]  # the file, the reason and the count


class StoredArray(Schema):
    array: list[float]
    shape: list[int]
    dtype: str

    @classmethod
    def of(cls, values: Any) -> Self:
        return cls(array=values.ravel().tolist(), shape=values.shape, dtype=values.dtype.str)


class StoredNoiseLevels(Schema):
    """The posterior of the level of process noise."""

    levels: StoredArray
    log_weights: StoredArray


class StoredSums(Schema):
    """One sensor's sums for the tests of adequacy."""

    readings: float
    e: float
    forecasts: float
    last: float
    aa: float
    ab: float
    bb: float
    ae: float
    be: float


class StoredInnovationSums(Schema):
    count: int
    wild: int  # the outliers
    squares: float
    log_noise_factor: float
    sensors: dict[str, StoredSums]


class StoredTruncatedNoise(Schema):
    """The process noise that was cut off with the smaller modes."""

    covariance: StoredArray
    life: float


class StoredFilterState(Schema):
    time: float
    ladder: StoredNoiseLevels  # these keys are those of format 1
    tally: StoredInnovationSums
    leftover: StoredTruncatedNoise
    learned: dict[str, list[int]] = {}  # the shapes of the arrays that lie end to end in that dataset


class CheckpointHeader(Schema):
    """A filter's state has `parameters` and `belief`. A snapshot of members has the three keys after them."""

    format: int
    shape: list[int]  # of a row
    sums: dict[str, int]  # each dataset's checksum
    parameters: StoredArray | None = None
    belief: StoredFilterState | None = None
    time: float = 0.0
    caution: float = 1.0  # by which the time step is divided
    blocks: list[int] = []  # the rows in each
