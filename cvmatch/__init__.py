"""Real-time features, matchers, planar tracking and stereo behind OpenCV's interfaces."""

from cvmatch import io
from cvmatch.alignment.flow import calcOpticalFlowPyrLK
from cvmatch.alignment.refine import RefinedMatches, refineMatches
from cvmatch.core.errors import error
from cvmatch.descriptors.cnn import CNN
from cvmatch.descriptors.deepcd.features import DeepCD
from cvmatch.descriptors.deepcd.matcher import DeepCDMatcher
from cvmatch.descriptors.sparse.features import SparseCode
from cvmatch.descriptors.sparse.matcher import SparseCodeMatcher
from cvmatch.export.colmap import ColmapSummary, exportColmap
from cvmatch.finding.drawing import drawTarget
from cvmatch.finding.result import TargetResult
from cvmatch.finding.search import findTarget
from cvmatch.geometry.camera import Camera
from cvmatch.kernels.threads import getNumThreads, setNumThreads
from cvmatch.matching.brute_force import BFMatcher
from cvmatch.matching.frontend import DescriptorMatcher
from cvmatch.matching.stitching import StitchingMatcher, computeImageFeatures
from cvmatch.oneway.base import OneWayDescriptorBase
from cvmatch.oneway.descriptor import OneWayDescriptor
from cvmatch.oneway.matcher import OneWayDescriptorMatcher, PoseMatch
from cvmatch.patches.detection import Detector
from cvmatch.patches.frontend import Feature2D
from cvmatch.patches.keypoints import Detection
from cvmatch.patches.pyramid import Pyramid
from cvmatch.retrieval.database import ImageDatabase, ImageMatch
from cvmatch.stereo.matcher import StereoMRF
from cvmatch.stereo.output import draw_disparity as drawDisparity
from cvmatch.stereo.output import write_disparity as writeDisparity
from cvmatch.stereo.rectifier import StereoRectifier
from cvmatch.stereo.result import StereoResult
from cvmatch.stereo.rig import RigCorrection
from cvmatch.stereo.search_range import estimate_range as estimateDisparityRange
from cvmatch.tracking.planar.tracker import PlanarTracker
from cvmatch.tracking.points.tracker import PointTracker
from cvmatch.tracking.points.tracks import Tracks
from cvmatch.warming import warmup

__version__ = "0.2.0"

BFMatcher_create = BFMatcher.create
Camera_create = Camera.create
CNN_create = CNN.create
DeepCD_create = DeepCD.create
DeepCDMatcher_create = DeepCDMatcher.create
Detector_create = Detector.create
ImageDatabase_create = ImageDatabase.create
StitchingMatcher_create = StitchingMatcher.create
OneWayDescriptor_create = OneWayDescriptor.create
OneWayDescriptorBase_create = OneWayDescriptorBase.create
OneWayDescriptorMatcher_create = OneWayDescriptorMatcher.create
PlanarTracker_create = PlanarTracker.create
PointTracker_create = PointTracker.create
SparseCode_create = SparseCode.create
SparseCodeMatcher_create = SparseCodeMatcher.create
StereoMRF_create = StereoMRF.create
StereoRectifier_create = StereoRectifier.create

__all__ = [
    "CNN",
    "BFMatcher",
    "BFMatcher_create",
    "CNN_create",
    "Camera",
    "Camera_create",
    "ColmapSummary",
    "DeepCD",
    "DeepCDMatcher",
    "DeepCDMatcher_create",
    "DeepCD_create",
    "DescriptorMatcher",
    "Detection",
    "Detector",
    "Detector_create",
    "Feature2D",
    "ImageDatabase",
    "ImageDatabase_create",
    "ImageMatch",
    "OneWayDescriptor",
    "OneWayDescriptorBase",
    "OneWayDescriptorBase_create",
    "OneWayDescriptorMatcher",
    "OneWayDescriptorMatcher_create",
    "OneWayDescriptor_create",
    "PlanarTracker",
    "PlanarTracker_create",
    "PointTracker",
    "PointTracker_create",
    "PoseMatch",
    "Pyramid",
    "RefinedMatches",
    "RigCorrection",
    "SparseCode",
    "SparseCodeMatcher",
    "SparseCodeMatcher_create",
    "SparseCode_create",
    "StereoMRF",
    "StereoMRF_create",
    "StereoRectifier",
    "StereoRectifier_create",
    "StereoResult",
    "StitchingMatcher",
    "StitchingMatcher_create",
    "TargetResult",
    "Tracks",
    "calcOpticalFlowPyrLK",
    "computeImageFeatures",
    "drawDisparity",
    "drawTarget",
    "error",
    "estimateDisparityRange",
    "exportColmap",
    "findTarget",
    "getNumThreads",
    "io",
    "refineMatches",
    "setNumThreads",
    "warmup",
    "writeDisparity",
]
