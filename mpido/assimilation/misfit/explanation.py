"""One way to explain all of a candidate's misfits: with an error of the run's own, or without."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from mpido.arrays import Array
from mpido.assimilation.misfit.process import SETTINGS, Misfits
from mpido.assimilation.misfit.series import Gaussian, Hypothesis, Scored, Series

OF_PARAMETERS = slice(SETTINGS, None)


@dataclass(frozen=True)
class Explanation:
    """The variables' errors are independent, and their series share only the model's parameters.

    Each series leaves a message about those, which goes into the others' priors.
    """

    hypothesis: Hypothesis
    log_weight: float
    series: Mapping[str, Series] = field(default_factory=dict)
    priors: Mapping[str, Gaussian] = field(default_factory=dict)
    messages: Mapping[str, Array] = field(default_factory=dict)

    def parameters(self, count: int, without: str | None = None) -> Gaussian:
        """Return the posterior of the parameters' normal scores."""
        total = sum((own for key, own in self.messages.items() if key != without), np.eye(count, count + 1))
        return Gaussian(np.linalg.solve(total[:, :-1], total[:, -1]), total[:, :-1])

    def ready_for(self, key: str, new: Misfits, prior: Gaussian) -> "Explanation":
        """Return it with a series of this name."""
        if key in self.series:
            return self
        begun = replace(self, priors={**self.priors, key: prior})
        first = Series.before(self.hypothesis, new, begun._prior(key))
        return replace(begun, series={**self.series, key: first})

    def _prior(self, key: str) -> Gaussian:
        mean, precision = (part.copy() for part in self.priors[key])
        others = self.parameters(len(mean) - SETTINGS, without=key)
        mean[OF_PARAMETERS], precision[OF_PARAMETERS, OF_PARAMETERS] = others
        return Gaussian(mean, precision)

    def given(self, key: str, new: Misfits) -> tuple["Explanation", Scored]:
        after, scored = self.series[key].given(new, self._prior(key))
        mean, precision = after.posterior
        marginal = np.linalg.inv(np.linalg.inv(precision)[OF_PARAMETERS, OF_PARAMETERS])
        message = np.column_stack([marginal, marginal @ mean[OF_PARAMETERS]]) - after.received
        messages = {**self.messages, key: message}
        log_weight, series = self.log_weight + scored.log_densities.sum(), {**self.series, key: after}
        return replace(self, log_weight=log_weight, series=series, messages=messages), scored

    def stored(self) -> dict[str, Array]:
        out = {"log_weight/": np.array([self.log_weight])}
        for key, series in self.series.items():
            parts = series.stored() | {
                f"prior_{name}": own for name, own in self.priors[key]._asdict().items()
            }
            out |= {f"{part}/{key}": values for part, values in parts.items()}
        return out | {f"message/{key}": message for key, message in self.messages.items()}

    @classmethod
    def restored(cls, hypothesis: Hypothesis, stored: Mapping[str, Array]) -> "Explanation":
        parts: dict[str, dict[str, Array]] = {}
        for name, values in stored.items():
            part, key = name.split("/", 1)
            parts.setdefault(key, {})[part] = values
        return cls(
            hypothesis,
            float(parts.pop("")["log_weight"][0]),
            {key: Series.restored(hypothesis, own) for key, own in parts.items()},
            {key: Gaussian(own["prior_mean"], own["prior_precision"]) for key, own in parts.items()},
            {key: own["message"] for key, own in parts.items() if "message" in own},
        )
