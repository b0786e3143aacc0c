"""Run the `python` and `sh` examples of the manual, on generated data under the names they use."""

import json
import re
import runpy
import shlex
from pathlib import Path

import pytest

from hoglbp_torch.data.images import to_pil
from tests.helpers import figure_scene, write_bins, write_images, write_video
from tests.made_parts import write_parts

ROOT = Path(__file__).parents[1]
EXAMPLES = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = {
    page.name: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


def write_example_data():
    write_images(Path("crops/human"), 6)
    write_images(Path("crops/no-human"), 6, upright=False)
    for index, name in enumerate(["brick", "cloth", "wood"]):
        write_images(Path("textures", name), 6, seed=index, size=(60 + 40 * index, 90))
    write_bins(Path("bins"))
    write_parts(Path("parts"), good=8)
    Path("figures").mkdir()
    marked = {}
    for seed in range(8):
        image, marked[f"figures/{seed}.png"] = figure_scene(seed, heights=(80, 120))
        to_pil(image).save(f"figures/{seed}.png")
    to_pil(image).save("photo.jpg")
    write_video("walk.mp4", [image] * 4)
    Path("boxes.json").write_text(json.dumps(marked))
    lines = [" ".join(map(str, [Path(file).name, *box])) for file in marked for box in marked[file]]
    Path("figures/boxes.txt").write_text("\n".join(lines))


@pytest.mark.parametrize(
    "name", sorted(name for name, text in PAGES.items() if EXAMPLES.search(text))
)
def test_examples_run(hoglbp, monkeypatch, name):
    # No example depends on how good its detector is, so a short training will do.
    monkeypatch.setattr("hoglbp_torch.detect.network.schedule.usual_steps", lambda *_: 15)
    write_example_data()
    namespace = {}
    for language, code in EXAMPLES.findall(PAGES[name]):
        if language == "python":
            exec(code, namespace)
            continue
        for line in code.splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "hoglbp"
            hoglbp(*arguments)


def test_links_lead_somewhere():
    for name, text in PAGES.items():
        for target in re.findall(r"\]\(([^)#:]+)[)#]", text):
            assert (ROOT / ("" if name == "README.md" else "docs") / target).exists(), (
                name,
                target,
            )


def test_the_reference_is_current_and_explains_every_setting():
    reference = runpy.run_path(str(ROOT / "docs/make_reference.py"))["reference"]()
    assert PAGES["reference.md"] == reference, "run python docs/make_reference.py"
    assert "|  |" not in reference


def test_ci_runs_the_test_command_of_the_readme():
    [command] = [line for line in PAGES["README.md"].splitlines() if line.endswith("pytest")]
    assert command in (ROOT / ".ci/run").read_text()
