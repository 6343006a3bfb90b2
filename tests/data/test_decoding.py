import imagecodecs
import numpy as np
import pytest
from PIL import Image

from hemostream.data.images import decoded

PICTURE = np.random.default_rng(0).integers(256, size=(20, 20, 3), dtype=np.uint8)
DEPTHS = {
    "10 bits": PICTURE.astype(np.uint16) << 2,
    "12 bits": PICTURE.astype(np.uint16) << 4,
    "16 bits": PICTURE.astype(np.uint16) * 257,
    "floats to 1": PICTURE.astype(np.float32) / 255,
    "floats to 255": PICTURE.astype(np.float32),
}


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("colour", [False, True], ids=["grey", "colour"])
def test_a_deep_tiff_reads_like_its_eight_bits(tmp_path, depth, colour):
    values, expected = (DEPTHS[depth], PICTURE) if colour else (DEPTHS[depth][:, :, 0], PICTURE[:, :, [0, 0, 0]])
    kind = "rgb" if colour else "minisblack"
    (tmp_path / "cell.tif").write_bytes(imagecodecs.tiff_encode(np.ascontiguousarray(values), photometric=kind))
    np.testing.assert_array_equal(decoded(tmp_path / "cell.tif"), expected)


def test_further_pages_are_refused_unless_they_are_thumbnails(tmp_path):
    page = Image.fromarray(PICTURE)
    page.save(tmp_path / "thumbnail.tif", save_all=True, append_images=[page.resize((5, 5))])
    np.testing.assert_array_equal(decoded(tmp_path / "thumbnail.tif"), PICTURE)
    page.save(tmp_path / "stack.tif", save_all=True, append_images=[page])
    with pytest.raises(ValueError, match="several pages"):
        decoded(tmp_path / "stack.tif")
