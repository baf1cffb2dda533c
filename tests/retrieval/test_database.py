import os
import pickle
import threading

import cv2
import numpy as np
import pytest

import cvmatch

STORED = ["building.jpg", "graf1.png", "box.png", "leuvenA.jpg", "aloeL.jpg"]
QUERIES = {"graf3.png": 1, "box_in_scene.png": 2, "leuvenB.jpg": 3, "aloeR.jpg": 4}
FEATURES = {
    "deepcd": cvmatch.DeepCD,
    "cnn": cvmatch.CNN,
    "records": lambda: cvmatch.DeepCD(mode="real"),
    "orb": lambda: cv2.ORB.create(2000),
    "sift": lambda: cv2.SIFT.create(1000),
}


@pytest.fixture(scope="module")
def small(grey):
    return lambda name: cv2.pyrDown(grey(name)) if "aloe" in name else grey(name)


@pytest.fixture(scope="module")
def described(small):
    features = cvmatch.DeepCD()
    return {name: features.detectAndCompute(small(name)) for name in [*STORED, *QUERIES, "left01.jpg"]}


@pytest.fixture
def database(described):
    made = cvmatch.ImageDatabase.create(cvmatch.DeepCD())
    assert [made.add(*described[name], name) for name in STORED] == [0, 1, 2, 3, 4]
    return made


def plain(answers):
    return [(answer.id, answer.score, answer.verified, answer.pairs.tolist()) for answer in answers]


@pytest.mark.contract
@pytest.mark.parametrize("kind", FEATURES)
def test_planes_and_scenes_are_recognised_with_any_descriptors(kind, small):
    features = FEATURES[kind]()
    database = cvmatch.ImageDatabase.create(features)
    for name in STORED:
        database.add(*features.detectAndCompute(small(name), None))
    for name, right in QUERIES.items():
        best, *others = database.query(*features.detectAndCompute(small(name), None), k=3)
        assert (best.id, best.verified) == (right, True), name
        assert not any(other.verified or other.score > best.score for other in others)
    assert not any(answer.verified for answer in database.query(*features.detectAndCompute(small("left01.jpg"), None)))


def test_pairs_are_right_for_a_plane_and_for_a_scene(database, described, data):
    def matched(name):
        (best,) = database.query(*described[name], k=1)
        return (
            cv2.KeyPoint.convert(described[name][0])[best.pairs[:, 0]],
            database.getPoints(best.id)[best.pairs[:, 1]],
            best,
        )

    seen, stored, best = matched("box_in_scene.png")
    assert len(seen) > 50 and np.abs(cv2.perspectiveTransform(stored[None], best.homography)[0] - seen).max() <= 3
    right, left, _ = matched("aloeR.jpg")
    assert len(left) > 300 and np.mean(np.abs(right - left)[:, 1] < 2) > 0.95


def test_ids_outlive_removal_and_exclusion(database, described):
    assert database.query(*described["graf1.png"], k=1)[0].verified  # a camera that has not moved
    assert not any(
        answer.id == 1 or answer.verified for answer in database.query(*described["graf3.png"], exclude=range(-5, 2))
    )
    assert database.shortlist(described["graf3.png"][1], k=1) == (1,)
    database.remove(1)
    assert 1 not in [answer.id for answer in database.query(*described["graf3.png"])]
    assert database.add(*described["graf1.png"]) == 5 and database.getIds() == (0, 2, 3, 4, 5)
    assert database.query(*described["graf3.png"], exclude={0, 99})[0].id == 5
    database.clear()
    assert database.empty() and database.query(*described["graf3.png"]) == () and database.add((), None) == 6


def test_burnt_in_text_and_a_shared_sign_close_no_loop(grey):
    def frame(name, sign_at):
        image = cv2.resize(grey(name), (640, 480), interpolation=cv2.INTER_AREA)
        image[200:270, sign_at : sign_at + 100] = cv2.resize(grey("box.png"), (100, 70), interpolation=cv2.INTER_AREA)
        for words, y in ("2024-05-17 14:32:07  CAM 01  GATE 4B", 30), ("N 48.1372 E 11.5756  54 km/h  REC", 465):
            for ink, width in (0, 5), (255, 2):
                cv2.putText(image, words, (10, y), cv2.FONT_HERSHEY_SIMPLEX, 0.9, ink, width)
        return cvmatch.DeepCD().detectAndCompute(image)

    database = cvmatch.ImageDatabase()
    database.add(*frame("leuvenA.jpg", 100))
    assert not any(answer.verified for answer in database.query(*frame("aloeL.jpg", 400)))
    assert database.query(*frame("leuvenB.jpg", 400))[0].verified


def test_files_and_pickles_hold_everything(database, described, tmp_path):
    database.add(None, None, "ünï\0code")
    database.remove(0)
    database.save(tmp_path / "map.npz")
    for twin in cvmatch.ImageDatabase.load(tmp_path / "map.npz"), pickle.loads(pickle.dumps(database)):
        assert plain(twin.query(*described["graf3.png"])) == plain(database.query(*described["graf3.png"]))
        assert twin.getIds() == (1, 2, 3, 4, 5) and twin.getName(5) == "ünï\0code"
        assert twin.add(*described["left01.jpg"]) == twin.query(*described["left01.jpg"])[0].id == 6
        twin.checkFeatures(cvmatch.DeepCD(5))
        for other in cvmatch.DeepCD(mode="compact"), cvmatch.CNN(), cv2.ORB.create():
            with pytest.raises(cvmatch.error, match="cannot be compared"):
                twin.checkFeatures(other)
    cvmatch.ImageDatabase().save(tmp_path / "empty.npz")
    assert cvmatch.ImageDatabase.load(tmp_path / "empty.npz").add(*described["box.png"]) == 0


def test_a_damaged_file_is_named(database, tmp_path):
    database.save(path := tmp_path / "map.npz")
    content = path.read_bytes()
    for place in range(200, len(content) - 2000, len(content) // 20):
        for damaged in content[:place], content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]:
            path.write_bytes(damaged)
            with pytest.raises(cvmatch.error, match=r"map\.npz"):
                cvmatch.ImageDatabase.load(path)


def test_bad_input_is_named_and_changes_nothing(database, described):
    (keypoints, rows), before = described["graf3.png"], plain(database.query(*described["graf3.png"]))
    for cause, call in {
        "rows of 32 uint8 but the database has rows of 64": lambda: database.add(keypoints, rows[:, :32]),
        "rows of 64 float32": lambda: database.query(keypoints, np.float32(rows)),
        "5 keypoints and 1000 descriptors": lambda: database.add(keypoints[:5], rows),
        "NaN": lambda: database.add(np.full((1000, 2), np.nan), rows),
        "no stored image has the id 7": lambda: database.remove(7),
        "exclude must be": lambda: database.query(keypoints, rows, exclude=3),
        "k must be": lambda: database.query(keypoints, rows, k=0),
        "does not know which model": lambda: cvmatch.ImageDatabase().checkFeatures(cvmatch.CNN()),
    }.items():
        with pytest.raises(cvmatch.error, match=cause):
            call()
    assert plain(database.query(keypoints, rows)) == before and database.add((), rows[:0]) == 5
    assert database.query((), None) == () and not any(one.verified for one in database.query(keypoints[:1], rows[:1]))


def test_answers_do_not_depend_on_the_thread_count(database, described, threads):
    answers = [threads(count) or plain(database.query(*described["leuvenB.jpg"])) for count in (1, 3)]
    assert answers[0] == answers[1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_queries_and_forks_work_while_a_thread_adds(database, described):
    def grow():
        random = np.random.default_rng(0)
        for number in range(150):
            database.add(random.uniform(0, 600, (500, 2)), random.integers(0, 256, (500, 64), np.uint8))
            if number % 3 == 2:
                database.remove(number + 4)

    def works():
        return database.query(*described["graf3.png"], k=1)[0][::2][:2] == (1, True)

    assert works()
    (adder := threading.Thread(target=grow)).start()
    for _ in range(4):
        assert works()
        if not (child := os.fork()):
            database.add(*described["left01.jpg"])
            os._exit(not (works() and pickle.loads(pickle.dumps(database))))
        assert os.waitpid(child, 0)[1] == 0
    adder.join()
    assert len(database) == 105 and works()
