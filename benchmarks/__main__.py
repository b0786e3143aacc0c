"""Run the benchmarks, and print their results as Markdown tables."""

import argparse
import os
from importlib import import_module
from pathlib import Path

SECTIONS = [
    "layers",
    "compat",
    "perceptron",
    "detection",
    "objects",
    "auto",
    "unknown",
    "classes",
    "colour",
    "defects",
    "reading",
    "copies",
    "exported",
    "video",
    "tracks",
    "page",
    "labelling",
    "streaming",
    "interfaces",
]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)}; by default all")
parser.add_argument("--data", type=Path, required=True, help="the folder of public data sets")
parser.add_argument("--threads", type=int, default=os.cpu_count(), help="for us and every peer")
options = parser.parse_args()
if unknown := set(options.sections) - set(SECTIONS):
    parser.error(f"no section {unknown.pop()}")

# Every library reads these as it loads, here and in the commands that are timed.
for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM":
    os.environ[name] = str(options.threads)

print(f"Threads: {options.threads}")
for section in options.sections or SECTIONS:
    import_module(f"benchmarks.{section}").run(options.data.resolve())
