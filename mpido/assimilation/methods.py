"""The forecast and the analysis that each value of `filter.method` stands for."""

from mpido.assimilation.analysis import Analysis
from mpido.assimilation.forecast import DOForecast, Forecast, MemberForecast
from mpido.assimilation.local.analysis import LocalAnalysis
from mpido.assimilation.local.forecast import LocalForecast
from mpido.assimilation.maps.filter import MapFilter
from mpido.assimilation.mixture_analysis import MixtureAnalysis
from mpido.assimilation.particles.filter import ParticleFilter
from mpido.assimilation.prior import rank_rule
from mpido.assimilation.tangents import ForcedForecast
from mpido.dynamics.stepping import Stepper
from mpido.models.model import Model


def method_of(model: Model, stepper: Stepper, seed: int) -> tuple[Forecast, Analysis]:
    if model.method == "stored":
        from mpido.assimilation.misfit.analysis import MisfitAnalysis  # brings in xarray

        misfits = MisfitAnalysis(model, stepper.dynamics, seed)
        return misfits, misfits
    if model.method == "particles":
        particles = ParticleFilter(model, stepper, seed)
        return particles, particles
    if waves := stepper.dynamics.plane_waves:
        maps = MapFilter(model, stepper, waves, seed)
        return maps, maps
    if model.is_local:
        return LocalForecast(model, seed), LocalAnalysis(model, stepper.dynamics)
    if model.method == "tangents":
        return ForcedForecast(), MixtureAnalysis(model, stepper.dynamics, seed)
    forecast = DOForecast if model.method == "do" else MemberForecast
    return forecast(rank_rule(model)), MixtureAnalysis(model, stepper.dynamics, seed)
