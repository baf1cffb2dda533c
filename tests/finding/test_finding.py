"""What findTarget finds, and what it answers."""

import pickle

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.geometry.homographies import project
from cvmatch.geometry.polygons import outline
from tests.finding.printed import logo, stencil
from tests.tracking.scenes import Scene, chessboard

BOX_OUTLINE = [[118, 161], [284, 175], [267, 298], [89, 272]]


def miss(result, quad):
    assert result.found, result.reason
    return np.linalg.norm(result.outline - quad, axis=1).max()


def small(image, width, height):
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)


@pytest.fixture(scope="module")
def scene(grey):
    return Scene(grey("graf1.png"), grey("building.jpg"))


@pytest.mark.contract
def test_the_result_of_a_real_photograph(data):
    result = cvmatch.findTarget(data / "box.png", str(data / "box_in_scene.png"))
    assert result and result.reason == "" and 0.5 < result.score <= 1
    assert miss(result, BOX_OUTLINE) < 3
    assert result.outline == pytest.approx(project(outline((223, 324)), result.homography))
    misses = np.linalg.norm(project(result.targetPoints, result.homography) - result.scenePoints, axis=1)
    assert np.array_equal(misses < 3, result.inliers) and result.inliers.sum() > 25
    assert np.array_equal(pickle.loads(pickle.dumps(result)).homography, result.homography)


@pytest.mark.parametrize("view", [(0, 0, 0, 300), (35, 40, 170, 180, 120, -60), (72, 20, 60, 420), (20, 0, 30, 1300)])
def test_the_homography_is_refined_to_a_fraction_of_a_pixel(scene, view):
    frame, quad = scene.view(*view)
    assert miss(cvmatch.findTarget(scene.texture, frame), quad) < view[3] / 500


@pytest.mark.parametrize(("first", "second"), [((74, 0, 0), (78, 90, 0)), ((70, 30, 50), (75, 130, -20))])
def test_both_views_may_be_steep(grey, first, second):
    scene = Scene(grey("graf1.png"), np.full((9, 9), 90, np.uint8))
    (target, own), (frame, quad) = scene.view(*first, 520), scene.view(*second, 520)
    frame, quad = frame[::-1, ::-1], (639, 479) - quad  # or both would show the same noise
    result = cvmatch.findTarget(target, frame)
    assert result.found and cv2.isContourConvex(np.float32(result.outline))
    assert np.abs(project(own, result.homography) - quad).max() < 6


def test_reversed_contrast(scene):
    frame, quad = scene.view(30, 20, 100)
    assert miss(cvmatch.findTarget(scene.texture, 255 - frame), quad) < 1


@pytest.mark.parametrize("turn", [4, 130])
def test_another_sensor_that_shares_only_the_edges(grey, turn):
    target = small(grey("leuvenA.jpg"), 450, 340)
    levels = cv2.GaussianBlur(target, (0, 0), 1.5) // 32
    other = np.uint8([200, 40, 130, 250, 90, 10, 170, 60])[levels]
    warp = cv2.getRotationMatrix2D((210, 180), turn, 1.05)
    result = cvmatch.findTarget(target, cv2.warpAffine(other, warp, (450, 340)))
    assert miss(result, project(outline(target.shape), np.vstack([warp, (0, 0, 1)]))) < 5
    assert result.inliers.sum() >= 4


@pytest.mark.parametrize(("name", "side"), [("graf1.png", 32), ("aloeL.jpg", 32), ("box.png", 48), ("box.png", 64)])
def test_an_icon_of_32_pixels_at_a_screens_scales(grey, name, side):
    screen, icon = small(grey("leuvenA.jpg"), 700, 400), small(grey(name), 32, 32)
    screen[201 : 201 + side, 403 : 403 + side] = small(grey(name), side, side)
    result = cvmatch.findTarget(icon, screen)
    assert miss(result, (outline(icon.shape) + 0.5) * side / 32 + (402.5, 200.5)) < 1


def test_an_absent_icon(grey):
    assert not cvmatch.findTarget(small(grey("graf1.png"), 32, 32), grey("leuvenA.jpg"))


def test_a_crop_of_25_megapixels_either_way_round(grey):
    huge = cv2.resize(grey("building.jpg"), (6000, 4200))
    huge[3000:3640, 700:1500] = grey("graf1.png")
    crop = huge[3100:3400, 900:1300]
    assert miss(cvmatch.findTarget(crop, huge), outline(crop.shape) + np.array([900, 3100])) < 0.3
    assert project(np.array([1000, 3200]), cvmatch.findTarget(huge, crop).homography)[0] == pytest.approx(
        [100, 100], abs=0.3
    )


def test_a_small_turned_target_in_a_large_busy_scene(scene, grey):
    busy = np.tile(grey("aloeL.jpg")[:1000, :1200], (2, 2))
    frame, quad = scene.view(25, 0, 70, 130)
    busy[1500:1700, 300:500] = frame[140:340, 220:420]
    assert miss(cvmatch.findTarget(scene.texture, busy), quad + np.array([80, 1360])) < 1


def test_a_mirror_image_is_refused_by_name(scene):
    result = cvmatch.findTarget(scene.texture, scene.view(20)[0][:, ::-1])
    assert not result and "mirror" in result.reason
    assert result.homography is result.outline is None and not result.inliers.any()


@pytest.mark.parametrize("axis", [0, 1])
def test_a_mirror_image_is_refused_although_its_layout_is_symmetric(grey, axis):
    assert "mirror" in cvmatch.findTarget(grey("box.png"), np.flip(grey("box_in_scene.png"), axis)).reason


@pytest.mark.parametrize("name", ["building.jpg", "left01.jpg"])
def test_an_absent_target(grey, name):
    assert "chance" in cvmatch.findTarget(grey("box.png"), grey(name)).reason


def test_a_whole_chessboard_is_found_but_a_part_of_it_has_no_one_place(grey):
    frame, quad = Scene(chessboard(), grey("leuvenA.jpg")).view(25, 30, 70)
    result = cvmatch.findTarget(chessboard(), frame)
    assert min(miss(result, quad), miss(result, np.roll(quad, 2, axis=0))) < 1
    assert "repeated" in cvmatch.findTarget(chessboard()[25:275, 25:325], frame).reason


def test_masks_choose_a_copy_and_leave_out_part_of_a_target(grey):
    box, frame = grey("box.png"), cv2.resize(grey("building.jpg"), (700, 480))
    frame[60:283, 10:334] = frame[200:423, 360:684] = box
    for left, where in (10, np.s_[:, :350]), (360, np.s_[:, 350:]):
        mask = np.zeros(frame.shape, bool)
        mask[where] = True
        assert cvmatch.findTarget(box, frame, sceneMask=mask).outline[0, 0] == pytest.approx(left, abs=0.1)
    altered, mask = box.copy(), np.ones_like(box)
    altered[40:180, 70:250], mask[40:180, 70:250] = grey("graf1.png")[200:340, 200:380], 0
    assert "differs" in cvmatch.findTarget(altered, frame).reason
    assert cvmatch.findTarget(altered, frame, targetMask=mask).score > 0.95


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 40), (110, 10)])
def test_a_logo_on_a_clear_ground(grey, tmp_path, ink, paper):
    cvmatch.io.writeImage(path := tmp_path / "logo.png", stencil(logo(), ink))
    frame, quad = Scene(np.uint8(paper + (ink - paper) * (logo() / 255)), grey("building.jpg")).view(25, 30, 20)
    assert miss(cvmatch.findTarget(path, frame), quad) < 1


def test_what_is_transparent_is_not_part_of_a_target(scene, grey):
    alpha = cv2.circle(np.zeros((640, 800), np.uint8), (400, 320), 250, 255, -1)
    cut_out = np.dstack([np.where(alpha, scene.texture, grey("aloeL.jpg")[:640, :800])] * 3 + [alpha])
    frame, quad = scene.view(20, 0, 40)
    result = cvmatch.findTarget(cut_out, frame)
    assert miss(result, quad) < 1 and result.score > 0.95


def test_any_depth_and_any_number_of_threads_give_one_answer(grey, threads):
    box, frame = grey("box.png"), grey("box_in_scene.png")
    expected = cvmatch.findTarget(box, frame)
    threads(1)
    assert np.array_equal(cvmatch.findTarget(box / 255, np.uint16(frame) * 257).homography, expected.homography)
    assert miss(cvmatch.findTarget(np.float32(box) / 9 - 40, 3 * np.uint16(frame) + 29000), expected.outline) < 0.5


@pytest.mark.parametrize("role", ["target", "scene"])
@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda image: (0 * image + 77, None), "is blank"),
        (lambda image: (image[:5], None), "is too small"),
        (lambda image: (image[:0], None), "is too small"),
        (lambda image: (image, 0 * image), "is wholly masked"),
        (lambda image: (image, np.eye(*image.shape)), "is too small"),
    ],
)
def test_an_image_with_nothing_in_it_says_so(grey, role, spoil, reason):
    image, mask = spoil(grey("box.png"))
    images = {"target": grey("box.png"), "scene": grey("box.png"), role: image}
    result = cvmatch.findTarget(**images, **{f"{role}Mask": mask})
    assert not result.found and f"the {role} {reason}" in result.reason
    assert cvmatch.drawTarget(**images, result=result).shape[2] == 3


def test_bad_arguments_are_named(data, grey):
    box = grey("box.png")
    for arguments, options, cause in [
        (("absent.png", box), {}, "absent.png"),
        ((box, data / "H1to3p.xml"), {}, "H1to3p.xml"),
        ((box, None), {}, "scene is None"),
        ((box, box), {"targetMask": box[1:]}, "targetMask"),
        ((box, box), {"method": "surf"}, "method"),
        ((box, box), {"nfeatures": 0}, "nfeatures"),
    ]:
        with pytest.raises(cvmatch.error, match=cause):
            cvmatch.findTarget(*arguments, **options)
