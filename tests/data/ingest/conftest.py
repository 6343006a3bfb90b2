import pytest
from helpers import write_csv, write_features

from hemostream import api


@pytest.fixture
def ingest(tmp_path):
    """Ingests a table, given as lines. Unless `files` names others, its first column names the feature files."""

    def run(*lines, files=None, **settings):
        rows = [line.split(",") for line in lines]
        for name in files or [row[0] for row in rows[1:]]:
            if not (tmp_path / "features" / f"{name}.npy").exists():
                write_features(tmp_path / "features", [name], seed=list(name.encode()))
        table = write_csv(tmp_path / "table.csv", rows)
        return api.ingest(tmp_path / "features", table, tmp_path / "cohort", api.IngestSettings(**settings))

    return run
