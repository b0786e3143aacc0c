"""The model that learns while a user labels."""

import threading
from contextlib import closing

import pytest

import hoglbp_torch as hl
from hoglbp_torch.data.editing.shapes import Labels, Shape, count_corrections
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.labelling import box_teacher
from hoglbp_torch.labelling.agenda import Agenda, look_of
from hoglbp_torch.labelling.box_teacher import BoxTeacher
from hoglbp_torch.labelling.session import Session
from tests.helpers import noise, portrait, shape_scene, write_images

KINDS = "ring", "cross", "ring"


@pytest.fixture
def brief_lessons(monkeypatch):
    monkeypatch.setattr(box_teacher, "_STEPS", 130)
    monkeypatch.setattr(BoxTeacher, "needs_practice", lambda *_: False)


def rest(session):
    """Wait until the assistant has nothing left to do."""
    with session.lock:
        assert session.lock.wait_for(lambda: session.assistant.is_resting, timeout=120)
    assert session.assistant.trouble is None


def write_scenes(folder, count, zoom=1):
    """Gives each photo's true shapes."""
    truth = {}
    for seed in range(count):
        image, boxes = shape_scene(seed, KINDS)
        to_pil(image).resize((200 * zoom, 160 * zoom)).save(folder / f"{seed}.jpg", quality=95)
        boxes = [tuple(zoom * value for value in each) for each in boxes]
        truth[f"{seed}.jpg"] = list(map(Shape, KINDS, boxes))
    return truth


def test_it_learns_from_large_photos_proposes_and_disputes(tmp_path, brief_lessons):
    truth = write_scenes(tmp_path, 9, zoom=4)
    truth["7.jpg"][0] = Shape("cross", truth["7.jpg"][0].box)
    with closing(Session(tmp_path)) as session:
        assert session.open("8.jpg").offered is None
        with session.lock:
            for photo in list(truth)[:8]:
                session.save(photo, [], Labels(truth[photo], is_done=True))
        rest(session)
        assert session.assistant.proposer.shrink == 2
        assert session.next_photo() == "8.jpg"
        assert count_corrections(session.open("8.jpg").proposals, truth["8.jpg"], iou=0.5) == 0
        disputes = [(each.photo, each.reason) for each in session.assistant.disputes]
        assert disputes == [("7.jpg", "cross that looks like ring")]

        # A proposal never competes with a box that the user has drawn.
        session.save("8.jpg", [], Labels([Shape("hoop", truth["8.jpg"][0].box)]))
        labels = session.open("8.jpg", afresh=True)
        assert [each.label for each in labels.shapes] == ["hoop"]
        assert sorted(each.label for each in labels.proposals) == ["cross", "ring"]


def test_nothing_waits_for_a_lesson(tmp_path, monkeypatch):
    truth, has_begun, may_end = write_scenes(tmp_path, 3), threading.Event(), threading.Event()

    def endless_lesson(self, pupil, examples, *_):
        if examples:
            has_begun.set()
            assert may_end.wait(60)

    monkeypatch.setattr(BoxTeacher, "lesson", endless_lesson)
    with closing(Session(tmp_path)) as session:
        session.save("0.jpg", [], Labels(truth["0.jpg"], is_done=True))
        assert has_begun.wait(60)
        photo = session.next_photo()
        assert session.picture(photo).startswith(b"\xff\xd8")
        assert session.save(photo, [], Labels(truth[photo], is_done=True))[0].is_done
        assert session.assistant.activity == "learning"
        may_end.set()


def test_the_users_model_proposes_until_its_pupil_does_better(tmp_path, monkeypatch):
    monkeypatch.setattr(box_teacher, "_STEPS", 2)
    monkeypatch.setattr(BoxTeacher, "needs_practice", lambda *_: False)
    for shift in 0, 8:
        to_pil(portrait(shift)).save(tmp_path / f"{shift}.png")
    face = hl.load("face")
    with closing(Session(tmp_path, face)) as session:
        [proposal] = session.open("0.png").proposals
        session.save("0.png", [], Labels([proposal], offered=[proposal], is_done=True))
        rest(session)
        assert session.assistant.proposer.model is face
        assert session.store.log.finished["0.png"].corrections == 0


def test_sorting_learns_classes_and_disputes_a_misplaced_photo(tmp_path):
    write_images(tmp_path / "upright", 12, size=(48, 48))
    write_images(tmp_path / "level", 12, size=(48, 48), upright=False)
    (tmp_path / "level/2.png").rename(tmp_path / "upright/stray.png")
    (tmp_path / "level/1.png").rename(tmp_path / "new.png")
    with closing(Session(tmp_path)) as session:
        rest(session)
        assert [each.label for each in session.open(session.next_photo()).proposals] == ["level"]
        assert [each.photo for each in session.assistant.disputes] == ["upright/stray.png"]


def test_the_agenda_prefers_doubt_and_novelty():
    seen, new = look_of(portrait()), look_of(noise(3, 64, 64))
    agenda = Agenda(["sure", "unsure", "unsure and new", "new", "done"])
    agenda.note_done("done", seen)
    agenda.weigh("sure", 0.1, seen)
    agenda.weigh("unsure and new", 0.9, new)
    agenda.weigh("unsure", 0.8, look_of(portrait(8)))
    assert agenda.best({"done"}) == "unsure and new"
    assert agenda.best({"done", "unsure and new"}) == "unsure"
    assert agenda.best({"done", "unsure and new", "unsure", "sure"}) == "new"
