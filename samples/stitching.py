"""Stitch overlapping photographs into a panorama with cv2.detail, on cvmatch's features and matcher."""

import time
from pathlib import Path
from typing import Any

import click
import cv2
import numpy as np

import cvmatch
from cvmatch.io import readImage, toCanvas, writeImage

DATA = Path(__file__).parents[1] / "data"
MAX_PANORAMA_PIXELS = 200_000_000


def estimate_cameras(features: Any) -> tuple[list[int], Any]:
    """The images that join up, and a rotation and focal length for each."""
    matcher = cvmatch.StitchingMatcher.create()
    joined = np.ravel(cv2.detail.leaveBiggestComponent(features, matcher.apply2(features), 1.0)).tolist()
    if len(joined) < 2:
        raise click.ClickException("no two of these images overlap enough to stitch")
    features = [features[index] for index in joined]
    pairs = matcher.apply2(features)
    for pair in pairs:
        if pair.src_img_idx < pair.dst_img_idx and pair.num_inliers:
            print(f"images {joined[pair.src_img_idx]} and {joined[pair.dst_img_idx]}: {pair.num_inliers} inliers")
    _, cameras = cv2.detail.HomographyBasedEstimator().apply(features, pairs, None)
    for camera in cameras:
        camera.R = camera.R.astype(np.float32)
    adjusted, cameras = cv2.detail.BundleAdjusterRay().apply(features, pairs, cameras)
    if not adjusted:
        raise click.ClickException("these images do not fit a camera that turns on the spot")
    return joined, cameras


def compose(images: list[np.ndarray], cameras: Any) -> np.ndarray:
    warper = cv2.PyRotationWarper("spherical", float(np.median([camera.focal for camera in cameras])))
    poses = [(camera.K().astype(np.float32), camera.R) for camera in cameras]
    boxes = [warper.warpRoi(image.shape[1::-1], *pose) for image, pose in zip(images, poses, strict=True)]
    canvas = cv2.detail.resultRoi(corners=[box[:2] for box in boxes], sizes=[box[2:] for box in boxes])
    if canvas[2] * canvas[3] > MAX_PANORAMA_PIXELS:
        raise click.ClickException(f"the panorama would be {canvas[2]} x {canvas[3]}; shrink the images")
    corners, warped, masks = [box[:2] for box in boxes], [], []
    for image, pose in zip(images, poses, strict=True):
        warped.append(warper.warp(image, *pose, cv2.INTER_LINEAR, cv2.BORDER_REFLECT)[1])
        whole = np.full(image.shape[:2], 255, np.uint8)
        masks.append(warper.warp(whole, *pose, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT)[1])
    masks = cv2.detail.DpSeamFinder("COLOR").find([image.astype(np.float32) for image in warped], corners, masks)
    blender = cv2.detail.MultiBandBlender()
    blender.prepare(canvas)
    for image, mask, corner in zip(warped, masks, corners, strict=True):
        blender.feed(image.astype(np.int16), mask, corner)
    return blender.blend(None, None)[0].clip(0, 255).astype(np.uint8)


@click.command(help=__doc__)
@click.argument("paths", nargs=-1, type=Path)
@click.option("-o", "--output", type=Path, default="stitching.png", show_default=True)
def main(paths: tuple[Path, ...], output: Path) -> None:
    try:
        images = [toCanvas(readImage(path)) for path in paths or (DATA / "leuvenA.jpg", DATA / "leuvenB.jpg")]
        start = time.perf_counter()
        features = cvmatch.computeImageFeatures(cvmatch.CNN.create(1000), images)
        joined, cameras = estimate_cameras(features)
        writeImage(output, compose([images[index] for index in joined], cameras))
    except cvmatch.error as cause:
        raise click.ClickException(str(cause)) from None
    print(f"stitched {len(joined)} of {len(images)} images in {time.perf_counter() - start:.2f} s; wrote {output}")


if __name__ == "__main__":
    main()
