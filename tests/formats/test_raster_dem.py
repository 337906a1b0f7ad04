import io

import numpy as np
import pytest
from PIL import Image

from formats.raster_dem import MAX_CODE, encode_image

ROWS, COLUMNS = np.mgrid[:96, :128]
HILLS = 2**23 + 128 * np.rint(900 * np.sin(ROWS / 23) * np.cos(COLUMNS / 31)).astype(int)
GROUND = {
    "hills": HILLS,
    "level": np.full(ROWS.shape, 2**23),
    "cliffs between the extremes": np.where(ROWS > COLUMNS, MAX_CODE, 0),
    "an even curve": ROWS**2 * COLUMNS,
    "noise": np.random.default_rng(0).integers(0, MAX_CODE, ROWS.shape),
}


@pytest.mark.parametrize("kind", ["webp", "png"])
@pytest.mark.parametrize("name", GROUND)
def test_an_image_is_opaque_and_holds_every_code(name, kind):
    image = Image.open(io.BytesIO(encode_image(GROUND[name], kind)))
    assert image.mode == "RGB"
    assert np.array_equal(np.array(image) @ [65536, 256, 1], GROUND[name])


def test_a_webp_of_hills_is_about_as_small_as_libwebp_makes_it():
    data = encode_image(HILLS, "webp")
    Image.open(io.BytesIO(data)).save(usual := io.BytesIO(), "webp", lossless=True)
    assert len(data) < 1.1 * usual.tell()
