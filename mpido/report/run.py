"""The report of a run, made from its finished pieces."""

from pathlib import Path

from mpido.report.page import Page, Section, Table
from mpido.storage.folder import Folder
from mpido.storage.ledger import Ledger


def write_report(folder: Folder, ledger: Ledger | None = None) -> Path:
    """Write the folder's report.html and return its path. A `ledger` at hand saves reading the records."""
    ledger, path = ledger or Ledger.read(folder), folder.path / "report.html"
    rows = list(zip(ledger.records, ledger.probabilities()[:, -1], strict=True)) if ledger.cycles else []
    answer = f"{ledger.cycles} of {len(ledger.manifest.times)} cycles are done."
    Page(ledger.manifest.name, answer, [Section("Candidates", [Table(["Name", "Probability"], rows)])]).write(
        path
    )
    return path
