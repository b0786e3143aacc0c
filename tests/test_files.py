import pytest

from hoglbp_torch.core.files import atomic_file, read_text


@pytest.mark.parametrize(
    ("text", "encoding", "ending"),
    [
        ("person 察跨涟缸", "utf-8", "\n"),
        ("Größe", "utf-8-sig", "\r\n"),
        ("猫", "utf-16", "\r\n"),
        ("Größe €", "cp1252", "\r\n"),
        ("Größe", "mac_roman", "\r"),
    ],
)
def test_text_reads_as_it_was_typed(tmp_path, text, encoding, ending):
    (tmp_path / "file").write_bytes(f"{text}{ending}2".encode(encoding))
    assert read_text(tmp_path / "file") == f"{text}\n2"


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(TypeError), atomic_file(tmp_path / "file") as file:
        file.write("not bytes")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
