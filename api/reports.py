"""`report`, and what a notebook needs: the folders that Hemostream wrote, and their figures."""

from collections.abc import Sequence
from pathlib import Path

from ..core.s3 import editing, fetch, is_remote
from ..core.validation import checked
from ..report.drawing import Drawing
from ..report.explanation import write_sample_pages
from ..report.outputs import Output, open_output, page_for
from ..report.page import write_page
from ..service.explanation import Explanation
from ..service.prediction_log import PredictionLog
from ..sim.folder import REPORT_FILE
from ..sim.settings import ReportSettings


def report(
    folders: Sequence[Path | str] | Path | str, out: Path | str | None = None, settings: ReportSettings | None = None
) -> Path:
    """Write the page to `out`. By default that is in the folder, or for several runs in the working one.

    For a page on S3, it returns this machine's copy.
    """
    locations = [Path(folder) for folder in ([folders] if isinstance(folders, str | Path) else folders)]
    found = list(map(load, locations))
    alone = len(found) == 1 or isinstance(found[0], PredictionLog)
    page = Path(out or (locations[0] if alone else Path()) / REPORT_FILE)
    if page.suffix.lower() not in (".html", ".htm"):
        page /= REPORT_FILE
    content = page_for(found, settings and checked(settings))
    if is_remote(page):
        with editing(page.parent) as mirror:
            write_page(mirror.path / page.name, content)
        return mirror.path / page.name
    if isinstance(found[0], Explanation):
        write_sample_pages(found[0])
    write_page(page, content)
    return page


def load(folder: Path | str) -> Output:
    """A cohort, or the result that a command gave when it wrote `folder`."""
    return open_output(fetch(folder))


def figures(*results: Output | Path | str) -> dict[str, Drawing]:
    """The figures of the report on these results or folders, by name. A notebook shows them."""
    found = [load(own) if isinstance(own, Path | str) else own for own in results]
    return {drawing.name: drawing for drawing in page_for(found).drawings}
