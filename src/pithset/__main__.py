"""`python -m pithset`."""

from pithset.cli.main import run_script

if __name__ == "__main__":
    raise SystemExit(run_script())
