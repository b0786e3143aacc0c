"""`hoglbp evaluate`, from a checkout. See `python evaluate.py --help`."""

from hoglbp_torch.cli import run

if __name__ == "__main__":
    run("evaluate")
