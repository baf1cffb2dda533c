"""Recordings as phones, editors and data sets leave them."""

import struct
from pathlib import Path

import cv2
import numpy as np
import pytest

import cvmatch
from cvmatch.cli.recording import writing_video
from cvmatch.io import openVideo, writeImage

pytestmark = pytest.mark.contract
PICTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (12, 16, 3), np.uint8), (128, 96))


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def recorded(suffix):
    """The bytes of two seconds of video."""
    with writing_video(Path(f"whole{suffix}"), 30, (128, 96)) as write:
        for number in range(60):
            write(np.roll(PICTURE, number, axis=1))
    return bytearray(Path(f"whole{suffix}").read_bytes())


def shots(source):
    if isinstance(source, bytearray):
        Path("50%d é").write_bytes(source)
        source = "50%d é"
    with openVideo(source) as video:
        return list(video)


@pytest.mark.parametrize(("shortened", "skipped"), [(True, False), (True, True), (False, True)])
def test_a_trimmed_video_is_whole(shortened, skipped):
    video = recorded(".mp4")
    edit, (second,) = video.rindex(b"elst") + 12, struct.unpack_from(">I", video, video.rindex(b"mdhd") + 16)
    struct.pack_into(">II", video, edit, struct.unpack_from(">I", video, edit)[0] // (1 + shortened), skipped * second)
    assert [shot.seconds for shot in shots(video)] == pytest.approx(np.arange(30) / 30, abs=1e-3)


def test_a_video_whose_container_lasts_longer_is_whole():
    video = recorded(".mkv")
    struct.pack_into(">d", video, video.index(b"\x44\x89\x88") + 3, 9000)  # as a long sound track makes it
    assert len(shots(video)) == 60


def test_a_cameras_trailer_is_no_damage():
    assert len(shots(recorded(".mp4") + b"SEFT and other data")) == 60


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
@pytest.mark.parametrize("filling", [b"", b"\0"])
def test_a_download_that_stopped_is_reported(suffix, filling):
    video = recorded(suffix)
    with pytest.raises(cvmatch.error, match=r"ends after \d+ of its 60 frames"):
        shots(video[: len(video) // 2] + filling * (len(video) - len(video) // 2))


@pytest.mark.parametrize("to_the_end", [False, True])
def test_frames_that_cannot_be_decoded_are_reported(to_the_end):
    video = recorded(".mp4")
    start, stop = len(video) // 4, video.rindex(b"moov") - 4 if to_the_end else len(video) // 2
    video[start:stop] = bytes(stop - start)
    with pytest.raises(cvmatch.error, match="damaged"):
        shots(video)


@pytest.mark.parametrize(("turns", "cosine", "sine"), [(1, 0, 1), (2, -1, 0), (3, 0, -1)])
def test_a_portrait_clip_is_upright(turns, cosine, sine):
    video = recorded(".mp4")
    stored = shots(video)[0].image
    struct.pack_into(">5i", video, video.rindex(b"tkhd") + 44, *np.array([cosine, sine, 0, -sine, cosine]) << 16)
    assert np.array_equal(shots(video)[0].image, np.rot90(stored, -turns))


@pytest.mark.parametrize(
    "source", ["drive", "drive/data", "drive/data/f%d.png", "drive/data/f%04d.png", "drive/data/f*"]
)
def test_frames_come_in_the_order_of_their_numbers(source):
    for number in (8, 9, 10, 12):
        writeImage(f"drive/data/f{number}.png", np.full((4, 6), 1000 + number, np.uint16))
    Path("drive/data/._f8.png").write_text("a Mac's note")
    assert [(shot.number, shot.image[0, 0]) for shot in shots(source)] == [(0, 1008), (1, 1009), (2, 1010), (3, 1012)]


@pytest.mark.parametrize("names", [("1305031102.95", "1305031103.0"), ("1403636579950000000", "1403636580000000000")])
def test_names_that_are_times_give_the_times(names):
    for name in names:
        writeImage(f"rgb/{name}.png", PICTURE)
    assert [shot.seconds for shot in shots("rgb")] == pytest.approx([0, 0.05])
    assert openVideo("rgb").rate == 20


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("rig", "several folders"),
        ("rig/left/%d.jpg", "no image matches"),
        ("none/%d.png", "not a folder"),
        (1.5, "source"),
    ],
)
def test_a_bad_source_is_named(source, reason):
    for side in ("left", "right"):
        writeImage(f"rig/{side}/0.png", PICTURE)
    with pytest.raises(cvmatch.error, match=reason):
        openVideo(source)
