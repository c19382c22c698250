"""Changing a finished run's prior probabilities. No model runs."""

from collections.abc import Mapping
from dataclasses import replace

from mpido.errors import InputError
from mpido.parallel.mpi import MPI
from mpido.session.standings import Standings
from mpido.settings.mistakes import suggestion
from mpido.storage.folder import Folder
from mpido.storage.manifest import Manifest
from mpido.storage.readings import stored_readings
from mpido.storage.results import assemble
from mpido.storage.summary import RunPosterior, sign_off, stored_seconds
from mpido.workflows.add import with_members
from mpido.workflows.finished_run import FinishedRun
from mpido.workflows.run import Options


def _reweighed(old: Manifest, weights: Mapping[str, float], folder: Folder) -> Manifest:
    members = {member: name for name, family in old.families.items() for member in family.members}
    known = [*(name for name in old.weights if name not in members), *old.families]
    for name in weights.keys() - known:
        advice = f"weigh its whole family, {members[name]}" if name in members else suggestion(name, known)
        raise InputError(f"{folder.path} has no candidate {name!r} to weigh; {advice}")
    families = {name: replace(f, weight=weights.get(name, f.weight)) for name, f in old.families.items()}
    own = {name: weights.get(name, weight) for name, weight in old.weights.items()}
    return replace(old, weights=with_members(own, families), families=families)


def _check_retired(posterior: RunPosterior, folder: Folder) -> None:
    """A retired candidate counts for nothing, which new weights may no longer justify."""
    standings, margin = Standings(posterior, {}), float(posterior.manifest.case.tables.get("retire", 0))
    for name, cycles in posterior.retired.items():
        if not standings.is_far_behind(name, standings.scores(cycles), margin):
            raise InputError(
                f"{folder.path}: {name} was retired, and with these weights it would not have been; first "
                "catch it up, with mpido run --resume --set retire=0"
            )


def reweigh(folder: Folder, weights: Mapping[str, float], options: Options) -> None:
    """Give some candidates new prior weights, and rewrite the results. One process does it."""
    work = FinishedRun(folder, MPI.COMM_SELF, options)
    with work.locked():
        work.check_outputs()
        posterior = work.posterior()
        posterior.manifest = _reweighed(posterior.manifest, weights, folder)
        if not posterior.alive:
            raise InputError(f"{folder.path}: every candidate failed, so there is nothing to weigh")
        _check_retired(posterior, folder)
        twin = assemble(work.world, folder, posterior, stored_readings(folder, posterior.manifest))
        sign_off(folder, posterior, stored_seconds(folder), twin)
        work.conclude(posterior)
