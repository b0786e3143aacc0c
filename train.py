"""`hoglbp train`, from a checkout. See `python train.py --help`."""

from hoglbp_torch.cli import run

if __name__ == "__main__":
    run("train")
