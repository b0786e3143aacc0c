"""The perceptron against autograd, and the main job as a whole."""

import json
import tempfile
from pathlib import Path

import torch

from benchmarks.timing import duration, hoglbp, once, print_table, python, seconds, versus
from hoglbp_torch import HOGLBP, Perceptron, read_image


def run(data: Path) -> None:
    files = sorted(data.glob("people/train/*/*.jpg"))
    vectors = HOGLBP()(torch.stack([*map(read_image, files)]))
    labels = torch.tensor([file.parent.name == "human" for file in files]).float()
    net = Perceptron(11064, 400, seed=0)
    optimiser = torch.optim.SGD(net.parameters(), lr=0.1)
    some = torch.arange(0, len(vectors), len(vectors) // 256)[:256]

    def autograd() -> None:
        for index in some:
            optimiser.zero_grad()
            ((labels[index] - net(vectors[index])).square().sum() / 2).backward()
            optimiser.step()

    peer = seconds(autograd) / len(some)
    epoch = seconds(lambda: net.fit(vectors, labels, max_epochs=1)) / len(vectors)
    subset = vectors[some], labels[some]
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    few = seconds(lambda: net.fit(*subset, max_epochs=1)) / 256
    alone = versus(few, seconds(autograd) / len(some))
    torch.set_num_threads(threads)
    elapsed, history = once(lambda: Perceptron(11064, 400, seed=0).fit(vectors, labels))
    whole = elapsed / len(history.errors) / len(vectors)
    print_table(
        "`Perceptron.fit`, 11,064 x 400, for each sample",
        ["Training", "Ours", "Autograd and SGD", "Speed-up"],
        [
            ["One epoch", *versus(epoch, peer)],
            ["The same, of 256 samples on one thread", *alone],
            ["Until it stops", *versus(whole, peer)],
        ],
    )

    start_up, rows = python("-c", "import torch", repeats=5).seconds, []
    for name in "course", "people":
        command = "train", "--feature", "hoglbp", "--hidden", 400, "--data", data / name
        with tempfile.TemporaryDirectory() as folder:
            hoglbp(*command, "--out", folder)
            accuracy = json.loads(hoglbp("evaluate", folder, "--json").output)["accuracy"]
        elapsed, memory, _ = hoglbp(*command, repeats=3)
        times = duration(elapsed), f"{elapsed / start_up:.1f}x"
        rows.append([f"`{name}`", f"{accuracy:.1%}", *times, f"{memory:.2f} GB"])
    print_table("The main job", ["Data", "Accuracy", "Time", "Of `import torch`", "Memory"], rows)
