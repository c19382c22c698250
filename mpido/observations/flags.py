"""Quality flags: which of them mark a reading as unfit."""

import re
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from mpido.arrays import Array
from mpido.errors import InputError
from mpido.observations.source import Source

SUFFIXES = ("_qc", "_qc_agg", "_flag", "_qc_flag", "_quality_flag", "_quality", "_flags")
UNFIT = re.compile(
    r"bad|fail|suspect|missing|questionable|doubt|dubious|worst|low_qual|poor|no_data|invalid|reject|not_good"
    r"|cloud(?!.?free)|(?<![a-z])(land|ice)(?![a-z])|spike|out_of|incorrect|unreliable|correctable",
    re.IGNORECASE,
)
# Argo, OceanSITES, SeaDataNet and QARTOD agree that these are unchecked, good, probably good or repaired.
USUALLY_GOOD = (0, 1, 2, 5, 8)
WORDS = {"good": 1, "ok": 1, "pass": 1, "suspect": 3, "questionable": 3, "bad": 4, "fail": 4}


def unfit(flags: Array, name: str, attributes: Mapping[str, Any], source: Source) -> Array:
    """Return where the flags, with NaN for none, reject a reading."""
    present = np.isfinite(flags)
    if source.good_flags is not None:
        return present & ~np.isin(flags, source.good_flags)
    if (found := unfit_by_meaning(flags, attributes)) is not None:
        return found
    if name.lower() == "quality_level":  # GHRSST: from 0, no data, to 5, the best
        return flags < 4
    if set(np.unique(flags[present])) == {0, 1} and "conventions" not in attributes:
        raise InputError(f"{source.path}: {name} holds 0 and 1 without saying which is good; set good_flags")
    return present & ~np.isin(flags, USUALLY_GOOD)


def unfit_by_meaning(flags: Array, attributes: Mapping[str, Any]) -> Array | None:
    """Judge flags by their CF `flag_meanings`, if they have any."""
    doubts = [bool(UNFIT.search(word)) for word in str(attributes.get("flag_meanings", "")).split()]
    values, masks = _codes(attributes.get("flag_values")), _codes(attributes.get("flag_masks"))
    if doubts and len(values) == len(doubts):
        return np.isin(flags, list(compress(values, doubts)))
    if doubts and len(masks) == len(doubts):
        return np.nan_to_num(flags).astype(np.int64) & sum(compress(masks, doubts)) != 0
    return None


def _codes(attribute: Any) -> list[int]:
    return [int(code) for code in re.findall(r"-?\d+", " ".join(map(str, np.ravel(attribute))))]
