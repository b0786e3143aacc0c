"""Boxes are saved in the folder's own format, and nothing else in its files changes."""

import errno
import json
import os
import random

import pytest
import yaml
from msgspec.structs import replace
from PIL import Image

import hoglbp_torch as hl
from hoglbp_torch.data.annotation_files import AnnotationIndex
from hoglbp_torch.data.editing.shapes import Labels, Shape, count_corrections, merged
from hoglbp_torch.data.images import to_pil
from hoglbp_torch.data.tree import Tree
from hoglbp_torch.labelling.box_store import BoxStore
from tests.data.annotated import CAT, IMAGE, TEXT_STYLES, coco, cvat, labelme, shape, voc, write
from tests.helpers import portrait

DOG = 100, 10, 150, 50
RECTANGLE = shape("rectangle", [[10, 20], [50, 80]])
NOTE = "kept é"  # stands in a field that no reader knows, once for the file and once for the cat


def with_notes(content, *path):
    content = json.loads(content) | {"note": NOTE}
    content[path[0]][0]["note"] = NOTE
    return json.dumps(content, ensure_ascii=False)


def only_the_cat(text):
    content = json.loads(text)
    return json.dumps(content | {"annotations": content["annotations"][:1]})


CVAT_CAT = f'<box label="cat" xtl="10" ytl="20" xbr="50" ybr="80" note="{NOTE}"/>'
IMGLAB_CAT = (
    f"<box top='20' left='10' width='40' height='60' note='{NOTE}'><label>cat</label></box>"
)
FORMATS = {
    "LabelMe": {"a.json": with_notes(labelme(RECTANGLE), "shapes")},
    "COCO": {"all.json": with_notes(only_the_cat(coco("a.jpg")), "annotations")},
    "Pascal VOC": {
        "xml/a.xml": voc()
        .replace("<size>", f"<!--{NOTE}--><size>")
        .replace("<difficult>", f"<note>{NOTE}</note><difficult>")
    },
    "CVAT": {"all.xml": cvat(f'{CVAT_CAT}<tag label="{NOTE}"/>')},
    "imglab": {
        "all.xml": f"<?xml version='1.0' encoding='ISO-8859-1'?><?style {NOTE}?>"
        f"<dataset><images><image file='a.jpg'>{IMGLAB_CAT}</image></images></dataset>"
    },
    "CSV": {
        "all.csv": f"{NOTE}\nfile;class;xmin;ymin;xmax;ymax;note\na.jpg;cat;10;20;50;80;{NOTE}"
    },
    "YOLO": {"a.txt": f"# {NOTE}\n0 0.15 0.5 0.2 0.6\n", "data.yaml": f"names: [cat] # {NOTE}\n"},
}
PHOTOS = {"a.jpg": IMAGE, "b.jpg": IMAGE, "c.jpg": IMAGE, "d.jpg": IMAGE}


def store_of(root):
    return BoxStore(AnnotationIndex(Tree(root)))


def done(*shapes):
    return Labels(list(shapes), is_done=True)


def as_training_reads(root):
    return {
        each.file: sorted(zip(each.labels, each.boxes, strict=True))
        for each in hl.read_dataset(root, "detector").train
        if each.is_checked
    }


def contents(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.mark.parametrize("style", TEXT_STYLES)
@pytest.mark.parametrize("format", FORMATS)
def test_edits_are_saved_in_the_folders_format_with_unknown_fields(tmp_path, format, style):
    store = store_of(write(tmp_path, PHOTOS | FORMATS[format], **TEXT_STYLES[style]))
    [cat] = store.read("a.jpg").shapes
    assert (cat.label, list(cat.box)) == ("cat", CAT)

    store.write("a.jpg", done())  # deleted, and brought back by undo
    store.write("a.jpg", done(replace(cat, label="lynx", box=(12, 22, 60, 90)), Shape("dog", DOG)))
    store.write("b.jpg", done(Shape("CAT", DOG)))
    store.write("c.jpg", done())
    assert as_training_reads(tmp_path) == {
        "a.jpg": [("dog", list(DOG)), ("lynx", [12, 22, 60, 90])],
        "b.jpg": [("cat", list(DOG))],
        "c.jpg": [],
    }
    assert hl.read_dataset(tmp_path).format == store.format == format
    assert sum(data.count(NOTE.encode()) for data in contents(tmp_path).values()) == 2
    assert set(store_of(tmp_path).done) == set(store.done) == {"a.jpg", "b.jpg", "c.jpg"}


def test_a_list_of_boxes_has_one_class(tmp_path):
    store = store_of(write(tmp_path, PHOTOS | {"boxes.txt": "# mine\na.jpg 11 21 50 80\n"}))
    store.write("b.jpg", done(Shape("object", DOG)))
    store.write("c.jpg", done())
    with pytest.raises(hl.InputError, match="no classes"):
        store.write("d.jpg", done(Shape("dog", DOG)))
    expected = "# mine\na.jpg 11 21 50 80\nb.jpg 101 11 150 50\nc.jpg\n"
    assert (tmp_path / "boxes.txt").read_text() == expected
    assert list(as_training_reads(tmp_path)) == ["a.jpg", "b.jpg", "c.jpg"]


def test_new_files_are_labelme_and_take_no_other_files_name(tmp_path):
    files = PHOTOS | {"a.png": IMAGE, "b.json": '{"title": "my holiday"}'}
    store = store_of(write(tmp_path, files))
    for photo, label in ("a.jpg", "one"), ("a.png", "two"), ("b.jpg", "three"):
        store.write(photo, done(Shape(label, DOG)))
    labels = {photo: own[0][0] for photo, own in as_training_reads(tmp_path).items()}
    assert labels == {"a.jpg": "one", "a.png": "two", "b.jpg": "three"}
    assert (tmp_path / "b.json").read_text() == files["b.json"]


@pytest.mark.parametrize(
    "names",
    [
        "names: [cat]\nnc: 1\n",
        "nc: 1\nnames:\n- cat  # first\nnote: x\n",
        "names:\n  - 'cat'\nnc: 1",
        "names:\n    0: cat\n\nnc: 1\n",
        "names: {0: cat}\nnc: 1\n",
    ],
)
def test_a_new_class_joins_yolos_names(tmp_path, names):
    files = {"images/a.jpg": IMAGE, "labels/a.txt": "0 0.15 0.5 0.2 0.6", "images/new/b.jpg": IMAGE}
    store = store_of(write(tmp_path, files | {"data.yaml": names}))
    store.write("images/new/b.jpg", done(Shape("no: #1", DOG), Shape("yes", DOG)))
    assert (tmp_path / "labels/new/b.txt").read_text().splitlines()[1].startswith("2 0.625")
    after = yaml.safe_load((tmp_path / "data.yaml").read_text())
    assert [after["names"][number] for number in range(after["nc"])] == ["cat", "no: #1", "yes"]


def test_outlines_and_points_stay_as_they_are(tmp_path):
    polygon, point = shape("polygon", [[10, 20], [50, 30], [20, 80]]), shape("point", [[5, 5]])
    store = store_of(write(tmp_path, PHOTOS | {"a.json": labelme(polygon, point)}))
    [outline] = store.read("a.jpg").shapes
    with pytest.raises(hl.InputError, match="outline cannot be moved"):
        store.write("a.jpg", done(replace(outline, box=DOG)))
    store.write("a.jpg", done(replace(outline, label="dog")))
    saved = json.loads((tmp_path / "a.json").read_text())["shapes"]
    assert saved == [polygon | {"label": "dog"}, point]


@pytest.mark.parametrize("orientation", range(1, 9))
def test_boxes_that_were_drawn_before_the_exif_rotation_stay_so(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.new("RGB", (200, 100)).save(tmp_path / "a.jpg", exif=exif)
    store = store_of(write(tmp_path, {"a.xml": voc()}))
    [cat] = store.read("a.jpg").shapes
    store.write("a.jpg", done(cat, Shape("dog", (5, 15, 45, 75))))
    expected = [("cat", list(cat.box)), ("dog", [5, 15, 45, 75])]
    assert as_training_reads(tmp_path) == {"a.jpg": expected}


def test_a_half_labelled_photo_is_not_trained_on_until_it_is_finished_anywhere(tmp_path):
    store = store_of(write(tmp_path, PHOTOS | FORMATS["LabelMe"]))
    proposal = Shape("cat", tuple(CAT), score=0.9)
    for photo in "b.jpg", "c.jpg":
        store.write(photo, Labels([Shape("dog", DOG)], [proposal], offered=[proposal]))
    assert list(as_training_reads(tmp_path)) == ["a.jpg"]
    assert "half labelled" in " ".join(hl.read_dataset(tmp_path).notes)

    store = store_of(tmp_path)  # as after a kill
    labels = store.read("b.jpg")
    assert (labels.proposals, labels.is_done) == ([proposal], False)
    store.write("b.jpg", Labels([*labels.shapes, proposal], offered=labels.offered, is_done=True))
    assert store.log.finished["b.jpg"].corrections == 1
    write(tmp_path, {"c.json": labelme(RECTANGLE, image="c.jpg")})  # in another tool
    assert list(as_training_reads(tmp_path)) == ["a.jpg", "b.jpg", "c.jpg"]


def test_the_rest_of_a_half_done_export_never_becomes_background(tmp_path):
    content = json.loads(coco("0.jpg"))
    content["images"] += [{"id": number, "file_name": f"{number}.jpg"} for number in range(1, 14)]
    files = {f"{number}.jpg": IMAGE for number in range(14)} | {"all.json": json.dumps(content)}
    store_of(write(tmp_path, files)).write("13.jpg", done(Shape("dog", DOG)))
    assert list(as_training_reads(tmp_path)) == list(store_of(tmp_path).done) == ["0.jpg", "13.jpg"]


@pytest.mark.parametrize("labelled", ["", "day", "day/noon"])
@pytest.mark.parametrize("opened", ["", "day", "day/noon"])
def test_a_photo_is_half_labelled_from_whichever_folder_it_is_seen(tmp_path, labelled, opened):
    def name(folder, photo):
        return (tmp_path / "day/noon" / photo).relative_to(tmp_path / folder).as_posix()

    folder = write(tmp_path / "day/noon", PHOTOS | FORMATS["LabelMe"])
    store_of(tmp_path / labelled).write(name(labelled, "b.jpg"), Labels([Shape("dog", DOG)]))
    renamed = (folder / "b.json").read_text().replace("dog", "hound")  # that finishes nothing
    write(folder, {"b.json": renamed})
    assert list(as_training_reads(tmp_path / opened)) == [name(opened, "a.jpg")]

    store, photo = store_of(tmp_path / opened), name(opened, "b.jpg")
    assert not store.read(photo).is_done
    store.write(photo, done(*store.read(photo).shapes))
    assert len(as_training_reads(tmp_path / labelled)) == 2


def test_undoing_a_photos_first_box_leaves_no_empty_label(tmp_path):
    store = store_of(write(tmp_path, PHOTOS))
    store.write("a.jpg", Labels([Shape("dog", DOG)]))
    store.write("a.jpg", Labels())
    assert not list(tmp_path.glob("*.json"))
    assert not store_of(tmp_path).log.has_labels


def test_an_export_without_any_box_is_all_still_to_do(tmp_path):
    content = json.loads(coco("a.jpg")) | {"annotations": []}
    content["images"].append({"id": 99, "file_name": "b.jpg"})
    store = store_of(write(tmp_path, PHOTOS | {"all.json": json.dumps(content)}))
    assert not store.read("a.jpg").is_done
    assert "cat" in store.classes
    store.write("b.jpg", done(Shape("cat", DOG)))
    assert list(as_training_reads(tmp_path)) == list(store_of(tmp_path).done) == ["b.jpg"]


def test_a_photo_that_no_list_names_is_trained_on_once_it_is_labelled(tmp_path):
    files = PHOTOS | FORMATS["Pascal VOC"] | {"ImageSets/Main/train.txt": "a\n"}
    store_of(write(tmp_path, files)).write("b.jpg", done(Shape("dog", DOG)))
    assert list(as_training_reads(tmp_path)) == ["a.jpg", "b.jpg"]


def test_a_column_of_classes_with_its_own_title_is_never_lost(tmp_path):
    table = "file,animal,xmin,ymin,xmax,ymax\na.jpg,cat,10,20,50,80\nb.jpg,dog,100,10,150,50\n"
    store = store_of(write(tmp_path, PHOTOS | {"all.csv": table}))
    with pytest.raises(hl.InputError, match="which column holds the classes"):
        store.write("a.jpg", done(Shape("7", DOG)))
    store.write("a.jpg", done())
    store.write("c.jpg", done(Shape("7", DOG)))
    assert store.read("c.jpg").shapes[0].label == "7"
    expected = {"a.jpg": [], "b.jpg": [("dog", list(DOG))], "c.jpg": [("7", list(DOG))]}
    assert as_training_reads(tmp_path) == expected


def test_a_name_that_a_table_cannot_hold_gets_a_file_of_its_own(tmp_path):
    store = store_of(write(tmp_path, PHOTOS | FORMATS["CSV"] | {" e.jpg": IMAGE}))
    store.write(" e.jpg", done(Shape("dog", DOG)))
    assert as_training_reads(tmp_path)[" e.jpg"] == [("dog", list(DOG))]


def test_a_first_name_takes_no_number_that_yolos_rows_use(tmp_path):
    store = store_of(write(tmp_path, PHOTOS | {"a.txt": "0 0.15 0.5 0.2 0.6"}))
    store.write("b.jpg", done(Shape("1", DOG)))
    store.write("c.jpg", done(Shape("2", DOG), Shape("dog", DOG)))
    labels = [label for own in as_training_reads(tmp_path).values() for label, _ in own]
    assert labels == ["0", "1", "2", "dog"]


def test_a_yolo_project_without_labels_gets_its_own_kind(tmp_path):
    store = store_of(write(tmp_path, {"images/a.jpg": IMAGE, "data.yaml": "names: [cat, dog]"}))
    assert store.classes == ["cat", "dog"]
    store.write("images/a.jpg", done(Shape("dog", DOG)))
    assert (tmp_path / "labels/a.txt").read_text().startswith("1 0.625")


def test_a_new_row_among_poses_has_their_length(tmp_path):
    files = {"a.txt": "0 0.15 0.5 0.2 0.6 0.15 0.5 2", "data.yaml": "names: [a]\nkpt_shape: [1, 3]"}
    store_of(write(tmp_path, PHOTOS | files)).write("b.jpg", done(Shape("a", DOG)))
    assert (tmp_path / "b.txt").read_text().split()[5:] == ["0", "0", "0"]
    assert as_training_reads(tmp_path)["b.jpg"] == [("a", list(DOG))]


@pytest.mark.parametrize("part", ["train", "train/images"])
def test_a_part_of_a_data_set_is_refused(tmp_path, part):
    files = {"train/images/a.jpg": IMAGE, "train/labels/a.txt": "0 0.15 0.5 0.2 0.6"}
    with pytest.raises(hl.InputError, match="give the whole of it"):
        store_of(write(tmp_path, files | {"data.yaml": "names: [cat]"}) / part)


@pytest.mark.parametrize("format", ["labelme", "voc", "yolo", "coco", "csv"])
def test_a_models_labels_are_proposals_until_they_are_accepted(tmp_path, format):
    for shift in 0, 8:
        to_pil(portrait(shift)).save(tmp_path / f"{shift}.png")
    out = {"coco": tmp_path / "all.json", "csv": tmp_path / "all.csv"}.get(format, tmp_path)
    list(hl.predict_files("face", tmp_path, format=format, out=out))
    store = store_of(tmp_path)
    labels = store.read("0.png")
    assert (labels.shapes, len(labels.proposals), store.done) == ([], 1, {})

    store.write("0.png", done(*labels.proposals))
    assert store.read("0.png").is_done
    assert store.read("8.png").proposals
    assert list(as_training_reads(tmp_path)) == list(store_of(tmp_path).done) == ["0.png"]
    store.write("8.png", done(*store.read("8.png").proposals))
    assert list(as_training_reads(tmp_path)) == ["0.png", "8.png"]


@pytest.mark.parametrize("format", ["LabelMe", "COCO"])
@pytest.mark.parametrize("failing_call", [1, 2])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, format, failing_call):
    store = store_of(write(tmp_path, PHOTOS | FORMATS[format]))
    store.write("b.jpg", Labels([Shape("dog", DOG)]))
    before, calls = store.read("b.jpg"), []

    def fsync(descriptor):
        calls.append(descriptor)
        if len(calls) == failing_call:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        store.write("b.jpg", Labels([Shape("cat", tuple(CAT))]))
    assert store.read("b.jpg") == store_of(tmp_path).read("b.jpg") == before
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize(
    ("format", "text"),
    [(format, "<{ 0 0.5 half of a file") for format in FORMATS]
    + [(format, "") for format in FORMATS if format != "YOLO"],
)
def test_a_file_that_is_damaged_meanwhile_is_never_written_over(tmp_path, format, text):
    store = store_of(write(tmp_path, PHOTOS | FORMATS[format]))
    store.read("a.jpg")
    damaged = write(tmp_path, {next(iter(FORMATS[format])): text})
    before = contents(damaged)
    with pytest.raises(hl.InputError, match=next(iter(FORMATS[format]))):
        store.write("a.jpg", done(Shape("dog", DOG)))
    assert contents(damaged) == before


@pytest.mark.parametrize("files", [FORMATS["LabelMe"], {"a.xml": voc()}])
def test_a_label_that_another_program_makes_meanwhile_is_read(tmp_path, files):
    store = store_of(write(tmp_path, PHOTOS))
    write(tmp_path, files)
    assert [list(each.box) for each in store.read("a.jpg").shapes] == [CAT]


def test_a_photo_that_another_program_takes_off_the_list_is_not_done(tmp_path):
    store = store_of(write(tmp_path, PHOTOS | FORMATS["COCO"]))
    write(tmp_path, {"all.json": coco("b.jpg")})
    assert not store.read("a.jpg").is_done


def test_nothing_is_written_outside_the_folder(tmp_path):
    outside = write(tmp_path / "outside", {"a.json": labelme(RECTANGLE), "z.jpg": IMAGE})
    root = write(tmp_path / "data", PHOTOS)
    (root / "a.json").symlink_to(outside / "a.json")
    (root / "linked").mkdir()
    (root / "linked/more").symlink_to(write(outside / "more", {"y.jpg": IMAGE}))
    store, before = store_of(root), contents(outside)
    for photo in "a.jpg", "linked/more/y.jpg":
        with pytest.raises(hl.InputError, match="lies outside"):
            store.write(photo, done(Shape("dog", DOG)))
    assert contents(outside) == before


def test_a_photo_with_two_label_files_is_only_shown(tmp_path):
    store = store_of(write(tmp_path, PHOTOS | FORMATS["LabelMe"] | FORMATS["Pascal VOC"]))
    assert len(store.read("a.jpg").shapes) == 1
    with pytest.raises(hl.InputError, match="both describe it"):
        store.write("a.jpg", done())


def row(number, label="cat", shift=0):
    return Shape(label, (30 * number + shift, 0, 30 * number + shift + 20, 20))


def test_each_drawn_deleted_renamed_or_moved_box_is_one_correction():
    offered = [row(0), row(1), row(2), row(3)]
    assert count_corrections(offered, offered[::-1]) == 0
    assert count_corrections(offered, [row(0), row(1, "dog"), row(2, shift=3), row(9)]) == 4
    assert count_corrections([Shape("cat")], [Shape("dog")]) == 1


@pytest.mark.parametrize("seed", range(20))
def test_a_merge_keeps_every_change_of_both_sides(seed):
    rng, base = random.Random(seed), [row(number) for number in range(8)]

    def edited(label):
        kept = [rng.choice([each, each, replace(each, label=label), None]) for each in base]
        return [*filter(None, kept), row(rng.randrange(8, 10), label)]

    ours, theirs = edited("ours"), edited("theirs")
    new, untouched = {*ours, *theirs} - {*base}, {*base} & {*ours} & {*theirs}
    result = merged(base, ours, theirs)
    assert (set(result), len(result)) == (new | untouched, len(new | untouched))
    assert set(merged(base, ours, result)) == set(result)  # an edit may be sent twice


def test_a_merge_goes_by_what_boxes_show_and_not_by_how_they_are_saved():
    base = [replace(row(number), source=f"entry {number}") for number in range(2)]
    saved_again = [replace(each, source=f"new {each.source}") for each in base]
    ours = [replace(base[0], label="dog")]
    assert merged(base, ours, saved_again) == [replace(saved_again[0], label="dog")]

    nudged = [row(0, shift=1)], [row(0, shift=-1)]
    assert merged([row(0)], *nudged) == [row(0, shift=1), row(0, shift=-1)]
