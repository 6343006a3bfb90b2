import numpy as np
import pytest
from helpers import draw_cell, write_csv, write_weights
from PIL import Image, ImageDraw

from hemostream import api
from hemostream.core.errors import HemostreamError
from hemostream.data.crops import Crop, field_window_side, window_side


def test_the_default_crop_keeps_each_cell_whole_and_in_proportion(tmp_path):
    cells = {"small": (60, (300, 120)), "usual": (100, (225, 225)), "huge": (200, (225, 225))}
    for name, (radius, centre) in cells.items():
        draw_cell(450, radius, centre, np.random.default_rng(0)).save(tmp_path / f"{name}.bmp")
    crop = Crop("cell", 100, window_side([tmp_path / "usual.bmp"]))
    areas = {name: (crop.read(tmp_path / f"{name}.bmp").max(2) > 40).mean() for name in cells}
    assert areas == pytest.approx({"small": 0.36 * np.pi / 4, "usual": np.pi / 4, "huge": np.pi / 4}, rel=0.06)
    whole = np.asarray(Image.open(tmp_path / "usual.bmp"))
    assert np.array_equal(Crop("paper", 250).read(tmp_path / "usual.bmp"), whole[100:350, 200:400])


PURPLE, PINK = (90, 50, 140), (200, 150, 160)


def draw_field(path, cells, side=360):
    """Red cells on a pale ground, and a purple white cell for each (x, y, radius)."""
    image = Image.new("RGB", (side, side), (250, 228, 205))
    draw = ImageDraw.Draw(image)
    for x, y in np.random.default_rng(0).integers(side, size=(12, 2)).tolist():
        draw.circle((x, y), 30, PINK)
    for x, y, radius in cells:
        draw.circle((x, y), radius, PURPLE)
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path


def purple(pixels):
    return np.abs(pixels.astype(int) - PURPLE).max(2) < 30


@pytest.mark.parametrize("radius", [30, 60])
def test_a_field_is_cut_around_the_stained_cell_nearest_its_centre_at_one_scale(tmp_path, radius):
    platelet, neighbour = (180, 185, 5), (45, 310, 44)
    field = draw_field(tmp_path / "field.png", [(250, 120, radius), platelet, neighbour])
    found = purple(Crop("field", 100, 160).read(field))
    assert found.mean() == pytest.approx(np.pi * radius**2 / 160**2, rel=0.1)
    assert np.argwhere(found).mean(0) == pytest.approx([50, 50], abs=3)


def test_a_window_stays_inside_the_image_and_without_a_cell_in_its_middle(tmp_path):
    at_the_edge = Crop("field", 80, 160).read(draw_field(tmp_path / "edge.png", [(30, 30, 28)]))
    assert purple(at_the_edge)[15, 15]
    assert at_the_edge.max(2).min() > 100
    empty = draw_field(tmp_path / "empty.png", [])
    np.testing.assert_array_equal(Crop("field", 160, 160).read(empty), np.asarray(Image.open(empty))[100:260, 100:260])


def test_the_window_follows_the_cells_and_tight_or_unstained_images_have_none(tmp_path):
    def side(name, radius, size=360):
        """A cell's box has a margin of 5 px in these."""
        cells = [(size / 2, size / 2, radius)] if radius else []
        return field_window_side([draw_field(tmp_path / f"{name}.png", cells, size)])

    assert (side("small", 35), side("large", 70)) == pytest.approx((1.4 * 80, 1.4 * 150), abs=16)
    assert side("tight", 40, 128) == side("none", 0) == 0
    draw_cell(450, 80, (300, 150), np.random.default_rng(0)).save(tmp_path / "on-black.png")
    assert field_window_side([tmp_path / "on-black.png"]) == 224


def test_a_cohort_keeps_its_first_window_for_appends_and_predictions(tmp_path):
    for at, (name, radius) in enumerate({"a": 40, "b": 50, "c": 45, "huge": 110}.items()):
        draw_field(tmp_path / ("later" if name == "huge" else "first") / name / "0.png", [(170 + at, 180, radius)])
    encoder = {"encoder": "test_resnet", "weights": write_weights(tmp_path / "w.safetensors"), "image_size": 32}
    table = write_csv(tmp_path / "t.csv", [("id", "label"), *zip(["a", "b", "c", "huge"], "XYXY", strict=True)])

    def ingest(source, out, **settings):
        return api.ingest(tmp_path / source, table, tmp_path / out, api.IngestSettings(**encoder, **settings))

    first = ingest("first", "cohort")
    side = first.cohort.encoder["crop_side"]
    shown = np.asarray(Image.open(first.contact_sheet))[:112, :112]
    assert 0.2 < purple(shown).mean() < 0.5
    whole = ingest("first", "whole", crop="none").cohort
    assert not np.allclose(whole.cells("a"), first.cohort.cells("a"))

    api.update(tmp_path / "model", tmp_path / "cohort", api.UpdateSettings(method="lda"))
    longer = ingest("later", "cohort", append=True).cohort
    alone = ingest("later", "alone", crop_side=side).cohort
    np.testing.assert_array_equal(longer.cells("huge"), alone.cells("huge"))
    assert (
        api.predict(tmp_path / "model", tmp_path / "later").rows == api.predict(tmp_path / "model", alone.folder).rows
    )
    with pytest.raises(HemostreamError, match=f"--crop-side {side}"):
        api.predict(tmp_path / "model", whole.folder)
    api.forget("huge", [longer.folder])
    assert not first.contact_sheet.exists()
