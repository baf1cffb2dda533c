"""Portable float maps, by Middlebury's rule: the sign of the header's scale gives the byte order, and its size is
ignored. OpenCV divides by it, which makes Middlebury's own truth 255 times too large."""

import re

import numpy as np

_HEADER = re.compile(rb"P([fF])\s+(\d{1,9})\s+(\d{1,9})\s+(-?)[+\d.eE-]+(\r\n|\s)")


def is_pfm(content: bytes) -> bool:
    return _HEADER.match(content) is not None


def decode_pfm(content: bytes) -> np.ndarray | None:
    """H x W, or H x W x 3 in BGR order, of float32; None if the file is cut short."""
    if (header := _HEADER.match(content)) is None:
        return None
    height, width, channels = int(header[3]), int(header[2]), 3 if header[1] == b"F" else 1
    if not 0 < 4 * height * width * channels <= len(content) - header.end():
        return None
    values = np.frombuffer(content, "<f4" if header[4] else ">f4", height * width * channels, header.end())
    image = values.reshape(height, width, channels)[::-1, :, ::-1].astype(np.float32, order="C")
    return image[..., 0] if channels == 1 else image


def encode_pfm(image: np.ndarray) -> bytes:
    """Of a grey or BGR image. With a scale of -1, both rules give the same values."""
    height, width, channels = (layers := np.atleast_3d(image)).shape
    header = f"P{'F' if channels == 3 else 'f'}\n{width} {height}\n-1\n"
    return header.encode() + layers[::-1, :, ::-1].astype("<f4").tobytes()
