import pytest

from hoglbp_torch import InputError, read_config
from hoglbp_torch.core.configs import FOLDER, as_toml


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.toml")), ids=lambda path: path.stem)
def test_a_config_reads_the_same_as_windows_saves_it(tmp_path, path):
    text = path.read_text(encoding="utf-8").replace("\n", "\r\n")
    (tmp_path / "mine.toml").write_bytes(text.encode("utf-8-sig"))
    assert read_config(tmp_path / "mine.toml") == read_config(path.stem)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.toml")), ids=lambda path: path.stem)
def test_the_config_that_a_run_writes_reads_back_the_same(tmp_path, path):
    (tmp_path / "config.toml").write_bytes(as_toml(read_config(path)))
    assert read_config(tmp_path / "config.toml") == read_config(path)


def test_overrides_beat_the_file_and_leave_the_rest(tmp_path):
    (tmp_path / "mine.toml").write_text("[perceptron]\nhidden = 7\nmax_epochs = 9")
    settings = read_config(tmp_path / "mine.toml", {"perceptron.hidden": 8}).table("perceptron")
    assert (settings["hidden"], settings["max_epochs"], settings["learning_rate"]) == (8, 9, 0.1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hidden = 3", "no setting hidden; did you mean perceptron.hidden"),
        ("[hog]\ncells = 3", "no setting hog.cells; did you mean hog.cell"),
        ("[perceptron]\nhidden = 0", "perceptron.hidden = 0: expected int >= 1"),
        ("[perceptron]\nlearning_rate = inf", "finite"),
        ("feature = 'sift'", "feature must be one of"),
        ("kind = 'other'", "kind must be one of"),
        ("shrinkage = 0.0", 'write "auto"'),
        ("kind = 'detector'\nsmallest = 0", 'write "auto"'),
        ("kind = 'detector'\n[template]\nC = 1", 'need method = "template"'),
        ("kind = 'detector'\n[verifier]\nhidden = 0", "no setting verifier.hidden"),
        ("", "holds no settings"),
        ("feature = hog", "not valid TOML"),
    ],
)
def test_mistakes_name_the_file_and_the_key(tmp_path, text, message):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(InputError, match=f"mine.toml.*{message}"):
        read_config(tmp_path / "mine.toml")
