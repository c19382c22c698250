"""The weights that blended candidates give to the choices that they merge."""

from collections.abc import Mapping

import numpy as np

from mpido.arrays import Array
from mpido.selection.blend import Blend
from mpido.selection.posterior import ModelPosterior, model_probabilities, plain

FIGURES = {"mean": "posterior mean", "low": "2.5 % quantile", "high": "97.5 % quantile"}


class BlendWeights:
    """Figures (figure, cycle, choice), averaged over the blended candidates. A cycle not added has zeros."""

    def __init__(self, posterior: ModelPosterior, blends: Mapping[str, list[Blend]]) -> None:
        self.posterior, self.blends = posterior, blends
        every = [blend for own in blends.values() for blend in own]
        self.choices = list(dict.fromkeys((b.name, choice) for b in every for choice in b.choices))
        logs = posterior.gap_errors().log_evidence + np.log(list(posterior.weights.values()))[:, None]
        self.logs = dict(zip(posterior.records, logs, strict=True))
        self.figures = np.zeros((len(FIGURES), posterior.cycles, len(self.choices)))

    def add(self, cycle: int, samples_of: Mapping[str, Array]) -> None:
        """`samples_of` has each living blend's (parameter, sample) at this cycle."""
        weights: dict[tuple[str, str], dict[str, Array]] = {choice: {} for choice in self.choices}
        alive = [name for name in self.blends if np.isfinite(self.logs[name][cycle])]
        for name in alive:
            samples = dict(zip(self.posterior.records[name][cycle].parameters, samples_of[name], strict=True))
            for blend in self.blends[name]:
                own = blend.weights(np.array([samples[parameter] for parameter in blend.parameters]))
                for choice, values in zip(blend.choices, own, strict=True):
                    weights[blend.name, choice][name] = values
        for k, each in enumerate(weights.values()):
            self.figures[:, cycle, k] = self._pooled(each, cycle) if each else np.nan

    def _pooled(self, each: dict[str, Array], cycle: int) -> list[float]:
        sizes = np.array([len(values) for values in each.values()])
        chances = model_probabilities(np.array([self.logs[name][cycle] for name in each]), np.ones(len(each)))
        values, shares = np.concatenate(list(each.values())), np.repeat(chances / sizes, sizes)
        return [shares @ values, *np.quantile(values, [0.025, 0.975], weights=shares, method="inverted_cdf")]

    def summary(self) -> dict[str, dict]:
        out: dict[str, dict] = {}
        for k, (name, choice) in enumerate(self.choices):
            figures = map(plain, self.figures[:, :, k])
            out.setdefault(name, {})[choice] = dict(zip(FIGURES, figures, strict=True))
        return {"blend": out} if out else {}
