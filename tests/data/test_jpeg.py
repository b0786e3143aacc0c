"""Plain JPEG files. Without a GPU, torchvision's decoder for the CPU stands in for one."""

import sys

import pytest
import torch
from PIL import ExifTags, Image

from hoglbp_torch import InputError
from hoglbp_torch.data.images import from_pil, read_image, to_pil
from hoglbp_torch.data.items import Failure, Reader
from hoglbp_torch.data.jpeg import AlikeJpegs, plain_jpeg
from hoglbp_torch.features.pixels import check_images
from tests.helpers import portrait

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
PLAIN = ["colour.jpg", "grey.JPG", "progressive.jpeg", "too small.jpg", "upright.jpg"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jpeg")
    photo = to_pil(portrait(0)).crop((0, 0, 151, 120))
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    photo.save(folder / "colour.jpg")
    photo.convert("L").save(folder / "grey.JPG")
    photo.save(folder / "progressive.jpeg", progressive=True)
    photo.resize((8, 8)).save(folder / "too small.jpg")
    photo.save(folder / "turned.jpg", exif=turned)
    photo.save(folder / "turned by XMP.jpg", xmp=b'<x tiff:Orientation="6"/>')
    turned[ExifTags.Base.Orientation] = 1
    photo.save(folder / "upright.jpg", exif=turned, subsampling=0)
    photo.convert("CMYK").save(folder / "print.jpg")
    photo.save(folder / "rgb.jpg", keep_rgb=True)
    photo.save(folder / "a PNG.jpg", "PNG")
    (folder / "cut.jpg").write_bytes((folder / "colour.jpg").read_bytes()[:1000])
    (folder / "empty.jpg").touch()
    return [*sorted(folder.iterdir()), folder / "missing.jpg"]


def read(files, decoder):
    def prepare(image):
        check_images(image[None], smallest=16)
        return image

    reader = Reader(prepare, None, most=4, shrinks=False, decoder=decoder)
    return [item for batch in reader.batches(enumerate(files)) for item in batch]


def test_only_plain_files_are_left_to_the_device(files):
    assert [file.name for file in files if plain_jpeg(str(file))] == PLAIN


def test_the_host_reads_what_pillow_reads_from_whole_or_damaged_files(files, tmp_path):
    def outcome(source):
        try:
            image = read_image(source)
        except InputError as error:
            return str(error)
        return image.shape, image.is_contiguous(), image.numpy().tobytes()

    whole = [file.read_bytes() for file in files[:-1]]
    jpeg = files[1].read_bytes()
    places = range(2, jpeg.index(b"\xff\xda") + 50, 7)
    damaged = [jpeg[:place] + b"\0" + jpeg[place + 1 :] for place in places]
    for data in jpeg, files[0].with_name("progressive.jpeg").read_bytes():
        damaged.append(data[: data.rindex(b"\xff\xda") + 6] + b"\xff\xd9")  # in a scan's header
    path = tmp_path / "a.jpg"
    for data in whole + damaged:
        path.write_bytes(data)
        with path.open("rb") as stream:  # an open file is left to Pillow
            assert outcome(path) == outcome(stream)


@pytest.mark.parametrize("has_decoder", [True, False])
def test_images_and_errors_are_those_of_the_host(files, has_decoder, monkeypatch):
    if not has_decoder:
        monkeypatch.setitem(sys.modules, "torchvision.io", None)
    for file, item, wanted in zip(files, read(files, DEVICE), read(files, None), strict=True):
        if isinstance(wanted, Failure):
            assert (item.number, str(item.error)) == (wanted.number, str(wanted.error))
            continue
        assert (item.number, item.source, item.size) == (wanted.number, str(file), wanted.size)
        assert item.ready.is_cuda == (DEVICE.type == "cuda" and has_decoder and file.name in PLAIN)
        assert (item.ready.cpu().float() - wanted.ready).abs().mean() < 1.5
        assert torch.equal(item.whole(), wanted.whole())


def test_large_photos_come_fewer_at_a_time(files, monkeypatch):
    monkeypatch.setattr("hoglbp_torch.data.items._MOST_BYTES", 100_000)
    for decoder in DEVICE, None:
        reader = Reader(lambda image: image, None, most=64, shrinks=False, decoder=decoder)
        assert [*map(len, reader.batches(enumerate([files[1]] * 5)))] == [2, 2, 1]


def test_a_batch_is_read_at_once_only_if_its_files_are_plain_and_alike(files):
    paths = {file.name: str(file) for file in files}
    reader = AlikeJpegs((120, 151))
    for name in "colour.jpg", "grey.JPG":
        wanted = from_pil(Image.open(paths[name]))
        assert torch.equal(reader.read([paths[name]] * 2), torch.stack([wanted] * 2))
    for name in paths.keys() - {"colour.jpg", "upright.jpg"}:
        assert reader.read([paths["colour.jpg"], paths[name]]) is None, name
