"""The decorators that compile kernels."""

import os
import subprocess
import sys


def test_disabled_jit_is_reported_by_name():
    command = [sys.executable, "-c", "import pithset; pithset.kmedian"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert process.stderr.rstrip().endswith("unset NUMBA_DISABLE_JIT")
