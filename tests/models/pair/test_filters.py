"""The device's filters and searches, against SciPy, OpenCV and sorting."""

import cv2
import numpy as np
import pytest
import torch
from scipy import ndimage

from certmatch_models.pair import filters
from certmatch_models.pair.mesh import STEP, Mesh
from certmatch_models.pair.peaks import peaks, two_greatest


@pytest.fixture(params=[(1, 1), (3, 40), (32, 16), (45, 71)])
def maps(request):
    return torch.rand(2, *request.param, generator=torch.Generator().manual_seed(0))


def test_filters_are_scipys(maps):
    near = {"mode": "nearest", "axes": (1, 2)}
    blurred = ndimage.gaussian_filter(maps, 1.7, radius=6, **near)
    np.testing.assert_allclose(filters.blurred(maps, 1.7), blurred, atol=1e-5)
    np.testing.assert_allclose(
        filters.box_mean(maps, 21), ndimage.uniform_filter(maps, 21, **near), atol=1e-5
    )
    for ours, axis in zip(filters.slopes(maps, 0), (1, 0), strict=True):
        np.testing.assert_allclose(ours[1], ndimage.sobel(maps[1], axis, mode="nearest"), atol=1e-5)


def test_a_warp_is_opencvs():
    picture = filters.blurred(torch.rand(1, 60, 80), 1).contiguous()
    source = np.array([[0.9, 0.2, -5], [-0.1, 1.1, 3], [1e-3, 0, 1]])
    (ours,), within = filters.warped(picture, source, (70, 50))
    flags = cv2.WARP_INVERSE_MAP | cv2.INTER_LINEAR
    theirs, inner = (
        cv2.warpPerspective(one, source, (70, 50), flags=flags)
        for one in (picture[0].numpy(), np.ones((60, 80), np.float32))
    )
    assert within[inner > 0.99].all() and not within[inner < 0.2].any() and not within.all()
    np.testing.assert_allclose(ours[inner > 0.999], theirs[inner > 0.999], atol=0.01)


def test_a_mesh_takes_positions_to_its_pixels_and_back():
    mesh = Mesh((50, 27))
    positions = mesh.at_pixels(torch.from_numpy(mesh.nodes))
    np.testing.assert_allclose(positions, np.mgrid[:27, :50][::-1].transpose(1, 2, 0), atol=1e-4)
    whole = np.s_[1 : 27 // STEP, 1 : 50 // STEP]
    np.testing.assert_allclose(mesh.at_nodes(positions.permute(2, 0, 1))[whole], mesh.nodes[whole], atol=1e-4)


@pytest.mark.parametrize("columns", [2, 16, 17, 100, 256])
def test_the_two_greatest_are_those_of_a_sort(columns):
    scores = torch.randn(200, columns, generator=torch.Generator().manual_seed(0))
    (values, order), (place, best, second) = scores.sort(descending=True), two_greatest(scores)
    assert place.equal(order[:, 0]) and best.equal(values[:, 0]) and second.equal(values[:, 1])


def test_a_parabola_peaks_at_its_vertex_or_at_the_edge():
    vertices = torch.tensor([[2.3, 5.6], [-1, 3.25]])
    scores = -(filters.centred_grid(9, torch.device("cpu")) + 4 - vertices[:, None]).square().sum(dim=2)
    np.testing.assert_allclose(peaks(scores.view(2, 9, 9)), vertices.clamp(min=0), atol=1e-4)
