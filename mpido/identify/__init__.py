"""Bayesian identification of linear state-space models with model error. See docs/identify.md.

The method is Galioto and Gorodetsky's: process noise stands for what a linear model cannot express, and a
Kalman filter integrates the states out of the likelihood.
"""

from mpido.identify.fit import Fit, identify
from mpido.identify.least_squares import dmd, perfect_model
from mpido.identify.model import LinearModel
from mpido.identify.posterior import Priors
from mpido.identify.prediction import Prediction
from mpido.identify.projection import Projection
from mpido.identify.series import Record
from mpido.identify.settings import Settings
from mpido.identify.trace import to_arviz

__all__ = [
    "Fit",
    "LinearModel",
    "Prediction",
    "Priors",
    "Projection",
    "Record",
    "Settings",
    "dmd",
    "identify",
    "perfect_model",
    "to_arviz",
]
