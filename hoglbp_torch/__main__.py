from hoglbp_torch.cli import run

run()
