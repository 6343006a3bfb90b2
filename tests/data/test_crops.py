import numpy as np
import pytest
from helpers import draw_cell
from PIL import Image

from hemostream.data.crops import Crop, window_side


def test_the_default_crop_keeps_each_cell_whole_and_in_proportion(tmp_path):
    cells = {"small": (60, (300, 120)), "usual": (100, (225, 225)), "huge": (200, (225, 225))}
    for name, (radius, centre) in cells.items():
        draw_cell(450, radius, centre, np.random.default_rng(0)).save(tmp_path / f"{name}.bmp")
    crop = Crop("cell", 100, window_side([tmp_path / "usual.bmp"]))
    areas = {name: (crop.read(tmp_path / f"{name}.bmp").max(2) > 40).mean() for name in cells}
    assert areas == pytest.approx({"small": 0.36 * np.pi / 4, "usual": np.pi / 4, "huge": np.pi / 4}, rel=0.06)
    whole = np.asarray(Image.open(tmp_path / "usual.bmp"))
    assert np.array_equal(Crop("paper", 250).read(tmp_path / "usual.bmp"), whole[100:350, 200:400])
