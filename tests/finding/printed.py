"""Printed things that come in series, and what gets between them and a camera."""

import cv2
import numpy as np

FONT = cv2.FONT_HERSHEY_SIMPLEX
WORDS = "harbour mill north of the and a river stone with light for table green in seven road is paper to".split()  # noqa: SIM905


def write(image, words, x, y, scale=0.6, thickness=1, ink=15):
    cv2.putText(image, words, (x, y), FONT, scale, ink, thickness, cv2.LINE_AA)


def sentence(rng, letters):
    return " ".join(rng.choice(WORDS, letters))[:letters]


def crop(rng, photos, width, height):
    photo = photos[rng.integers(len(photos))]
    side = min(photo.shape) * 2 // 3
    top, left = (rng.integers(length - side) for length in photo.shape)
    return cv2.resize(
        np.rot90(photo[top : top + side, left : left + side], rng.integers(4)),
        (width, height),
        None,
        0,
        0,
        cv2.INTER_AREA,
    )


def card(rng, photos):
    face = np.full((400, 290), 230, np.uint8)
    cv2.rectangle(face, (8, 8), (281, 391), 30, 4)
    face[60:270, 30:260] = crop(rng, photos, 230, 210)
    for row, words in enumerate(["Collect all forty", "cards of the set, and", "swap your doubles."]):
        write(face, words, 28, 305 + 30 * row, 0.7)
    write(face, "CITY MUSEUM", 30, 45, 0.9, 2)
    return face


def page(rng, photos):
    sheet = np.full((700, 540), 245, np.uint8)
    write(sheet, "Annual report", 40, 50, 1, 2)
    for y in range(90, 670, 24):
        write(sheet, sentence(rng, 50), 40, y)
    return sheet


def form(rng, photos, filled=True):
    sheet = np.full((560, 440), 240, np.uint8)
    write(sheet, "DELIVERY NOTE", 30, 50, 1.1, 2)
    for row, name in enumerate(["Name", "Street", "Town", "Goods", "Weight", "Carrier", "Date", "Signed"]):
        cv2.rectangle(sheet, (25, 80 + 56 * row), (415, 128 + 56 * row), 40, 2)
        write(sheet, name, 33, 112 + 56 * row, 0.7, 2)
        write(sheet, sentence(rng, 20) * filled, 140, 112 + 56 * row, 0.75, 2)
    return sheet


def label(rng, photos):
    face = np.full((280, 440), 240, np.uint8)
    write(face, "PARCEL EXPRESS", 20, 45, 1.2, 3)
    write(face, "Keep dry. This side up.", 20, 80, 0.8, 2)
    bars = np.repeat(np.resize([15, 240], 200), 3 * rng.integers(1, 4, 200))[:390]
    face[100:215, 25:415] = bars
    write(face, " ".join(map(str, rng.integers(1000, 9999, 4))), 25, 255, 1, 2)
    return face


def code(rng, photos):
    modules = cv2.QRCodeEncoder.create().encode(f"https://example.org/ticket/{rng.integers(10**15)}")
    return cv2.resize(modules, None, fx=10, fy=10, interpolation=cv2.INTER_NEAREST) // 8 * 7 + 15


def book(rng, photos):
    cover = np.full((450, 310), 50, np.uint8)
    write(cover, "Pocket", 25, 60, 1.7, 4, 235)
    write(cover, "Field Guides", 25, 112, 1.3, 3, 235)
    cover[135:385] = crop(rng, photos, 310, 250)
    write(cover, sentence(rng, 14).upper(), 20, 428, 0.9, 2, 235)
    return cover


SERIES = card, page, form, label, code, book


def with_hand(frame, quad, rng):
    """A shaded hand that reaches in from below and hides about a third."""
    middle, size = quad.mean(axis=0) + rng.uniform(-20, 20, 2), np.sqrt(cv2.contourArea(np.float32(quad)))
    hand = np.zeros(frame.shape, np.uint8)
    strokes = [(0.1, 2, 0.4), (-0.35, 0.05, 0.09), *((x, -0.2, 0.085) for x in (-0.2, -0.06, 0.08, 0.22))]
    for x, y, width in strokes:
        start, end = (middle + size * np.array([[x / 2, 0.35], [x, y]])).astype(int).tolist()
        cv2.line(hand, start, end, 255, int(width * size))
    skin = 60 + 0.35 * cv2.GaussianBlur(hand, (0, 0), 6) + rng.normal(0, 3, frame.shape)
    weight = cv2.GaussianBlur(hand, (0, 0), 1.2) / 255
    return np.uint8(frame * (1 - weight) + skin * weight)


def with_glare(frame, quad, rng):
    """A ragged reflection of a lamp in the middle."""
    ys, xs = np.indices(frame.shape)
    (x, y), size = quad.mean(axis=0), np.sqrt(cv2.contourArea(np.float32(quad)))
    ripples = cv2.resize(rng.uniform(0.3, 1.7, (40, 50)), frame.shape[::-1], interpolation=cv2.INTER_CUBIC)
    return np.uint8((frame + 500 * ripples * np.exp(-((xs - x) ** 2 + (ys - y) ** 2) / (0.2 * size) ** 2)).clip(0, 255))


def with_blur(frame, quad, rng):
    return cv2.blur(cv2.GaussianBlur(frame, (0, 0), 1), (5, 1))


def logo():
    """How opaque each pixel is."""
    alpha = np.zeros((220, 380), np.uint8)
    write(alpha, "Mill&Co", 15, 100, 2.8, 8, 255)
    write(alpha, "since 1907", 20, 185, 1.8, 4, 255)
    return alpha


def stencil(alpha, ink):
    return np.dstack([np.full_like(alpha, ink)] * 3 + [alpha])
