import numpy as np
import pytest
import torch
from scipy import ndimage

import hoglbp_torch as hl
from hoglbp_torch.task.region_search import RegionSearch
from tests.helpers import noise, portrait

BACKGROUND = noise(1, 240, 400) // 4


def scene(*boxes, background=BACKGROUND):
    image = background.clone()
    for x1, y1, x2, y2 in boxes:
        image[:, max(y1, 0) : y2, max(x1, 0) : x2] = 255
    return image


def white_boxes(image):
    regions = ndimage.find_objects(ndimage.label(image[0] == 255)[0])
    return sorted([across.start, down.start, across.stop, down.stop] for down, across in regions)


def share_searched(frames):
    """It must find in every frame just what a search of the whole would."""
    pixels = []

    def search(images, least_score, height):
        pixels.append(images[0].numel())
        boxes = torch.tensor(white_boxes(images[0])).view(-1, 4).float()
        return [hl.Detections(boxes=boxes, scores=torch.ones(len(boxes)))]

    regions = RegionSearch(search, 0.5, "auto")
    for frame in frames:
        assert regions([frame], 0.2)[0]["boxes"].tolist() == white_boxes(frame)
    return sum(pixels) / sum(frame.numel() for frame in frames)


def test_what_moves_stands_or_appears_is_found_in_a_small_part():
    frames = []
    for k in range(52):
        walker = [9 * k - 30, 20, 9 * k - 5, 70] if k else [0, 0, 0, 0]
        late = [[370, 215, 400, 240]] * (k > 30)
        frames.append(scene(walker, [200, 150, 220, 180], *late))
    assert share_searched(frames) < 0.45


def test_an_empty_scene_is_hardly_searched_and_a_moving_camera_whole():
    assert share_searched([scene() for _ in range(26)]) < 0.1
    views = [
        noise(1, 30, 50, seed=k).repeat_interleave(8, 1).repeat_interleave(8, 2) for k in range(4)
    ]
    assert share_searched([scene([9, 9, 40, 40], background=view // 2) for view in views]) == 1


def test_an_object_that_a_cut_would_divide_is_found_whole():
    faint = torch.full_like(BACKGROUND, 254)  # so that only its corners show any change
    faint[:, 40:48, 40:48] = faint[:, 192:200, 352:360] = 0
    share_searched([faint, scene([40, 40, 360, 200], background=faint)])


def test_frames_may_change_their_size():
    share_searched([scene([9, 9, 40, 40]), scene([50, 9, 90, 40])[:, :101, :203].contiguous()])


def test_a_detector_tracks_the_boxes_that_it_finds_in_whole_frames():
    frames = [torch.nn.functional.pad(portrait(), (30 * k, 400 - 30 * k, 150, 0)) for k in range(5)]
    face = hl.load("face").search(smallest=40)
    tracked = np.vstack([each["boxes"] for each in face.predict(frames, track=True)])
    assert tracked == pytest.approx(np.vstack([each["boxes"] for each in face(frames)]), abs=15)
