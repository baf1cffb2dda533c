"""Image files, video sources and drawing: what a small program needs around cvmatch."""

from cvmatch.io.drawing import draw_label as drawLabel
from cvmatch.io.drawing import draw_paths as drawPaths
from cvmatch.io.drawing import to_canvas as toCanvas
from cvmatch.io.images import list_images as listImages
from cvmatch.io.images import read_image as readImage
from cvmatch.io.images import write_image as writeImage
from cvmatch.io.ply import write_point_cloud as writePointCloud
from cvmatch.io.video import Shot, Source
from cvmatch.io.video import open_source as openVideo

__all__ = [
    "Shot",
    "Source",
    "drawLabel",
    "drawPaths",
    "listImages",
    "openVideo",
    "readImage",
    "toCanvas",
    "writeImage",
    "writePointCloud",
]
