"""No dependency reports its use behind the user's back."""

import os
import subprocess
import sys


def test_importing_the_package_turns_off_onnx_runtimes_telemetry():
    variables = {k: v for k, v in os.environ.items() if k != "ORT_DISABLE_TELEMETRY"}
    code = "import os, partiallabel; assert os.environ['ORT_DISABLE_TELEMETRY'] == '1'"
    subprocess.run([sys.executable, "-c", code], env=variables, check=True)
