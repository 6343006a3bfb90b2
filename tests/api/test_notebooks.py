import subprocess
import sys

import pytest
from helpers import IN_PROCESS, quick

from hemostream import api
from hemostream.trainers.methods.linear import Linear

NOTEBOOK = """
from hemostream import api
from hemostream.trainers.methods.linear import Linear

class Mine(Linear):
    pass

settings = api.SweepSettings(methods=[Mine, "linear"])
sweep = api.sweep({cohort!r}, "sweep", settings, api.Resources(dashboard=False))
run = api.simulate({cohort!r}, "run", api.SimulationSettings(method=Mine), api.Resources(dashboard=False))
print(run.settings.method, len({{round(own.summary["auroc"], 3) for own in [run, *sweep.runs]}}), len(sweep.runs))
"""


def test_a_folder_loads_with_arrow_tables_a_repr_and_figures(cohort, tmp_path):
    class Mine(Linear):
        pass

    api.simulate(cohort.folder, tmp_path, quick(method=Mine), IN_PROCESS)
    run = api.load(tmp_path)
    assert f"balanced_accuracy={run.summary['balanced_accuracy']:.3f}" in repr(run)
    assert run.tables["steps"]["classes"].to_pylist() == [2, 4, 6, 8]
    assert api.figures(run)["1-roc"]._repr_svg_() == (tmp_path / "report-files" / "1-roc.svg").read_text()
    assert len(api.load(cohort.folder).tables["samples"]) == len(cohort.samples)
    with pytest.raises(api.HemostreamError, match="is not a run"):
        api.load(tmp_path / "report-files")


@pytest.mark.system
def test_a_class_that_has_no_file_reaches_the_workers(cohort, tmp_path):
    code = NOTEBOOK.format(cohort=str(cohort.folder))
    done = subprocess.run([sys.executable, "-P", "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.stdout.split()[-3:] == ["__main__:Mine", "1", "2"], done.stderr
