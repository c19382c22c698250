"""The report of a run, made from its finished pieces. Nothing here starts MPI."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from mpido.report import maps
from mpido.report.afterwards import afterwards_sections
from mpido.report.answer import answer, cautions
from mpido.report.between import between_sections
from mpido.report.candidates import candidates_section
from mpido.report.curves import curves
from mpido.report.data_driven import data_driven_sections
from mpido.report.depth_time import depth_against_time
from mpido.report.diagnostics import diagnostics_section, listed_outliers
from mpido.report.fields import Accuracy, Fields, twin_accuracy
from mpido.report.findings import Findings
from mpido.report.own_grid_maps import OwnGridFigures
from mpido.report.page import Block, Page, PageSection, figure_style
from mpido.report.parameters import parameters_section, read_posteriors
from mpido.report.predictions import predictions_section, recent_rows
from mpido.report.profiles import profile_sections
from mpido.report.provenance import provenance_section
from mpido.report.sea_maps import SeaMaps
from mpido.report.skill import skill_sections
from mpido.storage.folder import Folder
from mpido.storage.holdings import read_posterior
from mpido.storage.ownership import check_replaceable
from mpido.storage.summary import RunPosterior

PRINT_SHARPNESS = 4


def write_report(folder: Folder, posterior: RunPosterior | None = None) -> Path:
    """Write the folder's report.html and return its path. A `posterior` at hand saves reading the records."""
    check_replaceable(folder, [folder.report])
    build_page(Findings(folder, posterior or read_posterior(folder))).write(folder.report)
    return folder.report


def build_page(run: Findings, depths: Sequence[float] = ()) -> Page:
    """Return a run's page: the verdict, the reasons to doubt it, and a section for each kind of evidence.

    `depths` are those of the maps, for candidates that have depth.
    """
    posteriors = read_posteriors(run) if run.cycles else []
    with figure_style():
        sections = [candidates_section(run), *between_sections(run)]
        sections += [parameters_section(run, posteriors)] if posteriors else []
        details, accuracy = _details(run, depths) if run.cycles else ([], None)
    headline, *sentences = answer(run, posteriors, accuracy)
    return Page(
        run.manifest.case.tables.get("title") or Path(run.manifest.case.name).name,
        " ".join(sentences),
        [*sections, *details, provenance_section(run)],
        cautions(run, accuracy),
        headline,
    )


def _details(run: Findings, depths: Sequence[float]) -> tuple[list[PageSection], Accuracy | None]:
    """Return the sections that need the fields or the readings, each of which is read once."""
    if run.on_own_grid:
        readings = run.readings(np.r_[recent_rows(run), listed_outliers(run)])
        figures = OwnGridFigures(run, readings)
        if figures.cells.x.size == 1 and figures.cells.depth.size > 1:
            sections = [PageSection("Depth against time", list(depth_against_time(run, figures.grid)))]
        else:
            sections = [PageSection("Maps", list(figures.blocks(depths)))]
        accuracy = twin_accuracy(run, np.zeros(0), {})
    else:
        sections, readings, accuracy = _states(run)
    if run.standing and len(recent_rows(run)):
        sections += [*profile_sections(run, readings), predictions_section(run, readings)]
    sections += [*skill_sections(run), *data_driven_sections(run), *afterwards_sections(run, accuracy)]
    return [*sections, diagnostics_section(run, accuracy, readings)], accuracy


def _states(run: Findings) -> tuple[list[PageSection], pd.DataFrame, Accuracy | None]:
    fields = Fields(run)
    states = fields.over(cycles := fields.cycles())
    readings = run.readings(np.r_[recent_rows(run), maps.sensor_rows(run, cycles), listed_outliers(run)])
    accuracy = twin_accuracy(run, cycles, states)
    blocks: list[Block] = [(maps.film if run.manifest.gridded else curves)(fields, cycles, states, readings)]
    if len(cycles) < run.cycles and not run.manifest.gridded:
        blocks.append(f"These are the last {len(cycles)} of the {run.cycles:,} cycles.")
    if len(states) < len(fields.worthy):
        blocks.append(f"These are {len(states)} of the {len(fields.worthy)} variables.")
    return [PageSection("Maps" if run.manifest.gridded else "State", blocks)], readings, accuracy


def save_figures(
    run: Findings, page: Page, directory: Path, kind: str, time: float | None, depths: Sequence[float] = ()
) -> list[Path]:
    """Write the page's figures as files, with maps at the cycle nearest to `time`, or else the last."""
    if run.cycles and run.on_own_grid and time is not None:
        with figure_style():
            blocks = list(OwnGridFigures(run, run.readings(recent_rows(run)), time).blocks(depths))
        others = [section for section in page.sections if section.heading != "Maps"]
        page = replace(page, sections=[*others, PageSection("Maps", blocks)])
    elif run.cycles and run.manifest.gridded and not run.on_own_grid:
        cycle = run.cycles - 1 if time is None else int(np.abs(run.times - time).argmin())
        with figure_style():
            stills = maps.stills(Fields(run, PRINT_SHARPNESS), cycle)
            stills += SeaMaps(run, cycle).plots() if run.units.keys() >= {"u", "v"} else []
        page = replace(page, sections=[*page.sections, PageSection("Maps", stills)])
    return page.save_figures(directory, kind)
