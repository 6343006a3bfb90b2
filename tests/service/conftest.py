import pytest
from helpers import part


@pytest.fixture
def lab(cohort, tmp_path):
    """A cohort that a test may change."""
    return part(cohort, tmp_path / "cohort", cohort.samples)
