"""Runs the diagnostics on a real NVIDIA GPU, beside PyTorch's copy and cuBLAS product. The node must be idle.

Usage: measure_diagnostics.py PATH_TO_ACCELMON
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BASELINES = """
import json, time, torch
torch.backends.cuda.matmul.allow_tf32 = False
def seconds_each(work, seconds):
    work()
    torch.cuda.synchronize()
    began = time.monotonic()
    rounds = 0
    while time.monotonic() - began < seconds:
        for _ in range(10):
            work()
        torch.cuda.synchronize()
        rounds += 10
    return (time.monotonic() - began) / rounds
source = torch.rand(1 << 30, device="cuda")
target = torch.empty_like(source)
copy = 2 * source.nbytes / seconds_each(lambda: target.copy_(source), 1)
a, b, c = (torch.randn(8192, 8192, device="cuda") for _ in range(3))
product = 2 * 8192**3 / seconds_each(lambda: torch.mm(a, b, out=c), 5)
print(json.dumps({"gpu": torch.cuda.get_device_name(), "copy": copy, "product": product}))
"""
INTRUDER = "import time, torch; torch.ones(1, device='cuda'); print(flush=True); time.sleep(600)"


def start(*arguments):
    return subprocess.Popen([sys.argv[1], *arguments], stdout=subprocess.PIPE, text=True)


def finish(process):
    output = process.communicate()[0]
    shown = "" if "--json" in process.args else output
    print(f"$ accelmon {' '.join(process.args[1:])}\n{shown}exit {process.returncode}")
    return process.returncode, output


def timed(*arguments):
    began = time.monotonic()
    code, output = finish(start(*arguments))
    print(f"{time.monotonic() - began:.2f} s\n")
    return code, output


def intrude():
    intruder = subprocess.Popen([sys.executable, "-c", INTRUDER], stdout=subprocess.PIPE)
    intruder.stdout.readline()
    return intruder


def measure(socket, baselines):
    checks = {f"level 1 passes, run {run}": timed("diag", *socket)[0] == 0 for run in (1, 2)}
    level_2 = start("diag", "--level", "2", "--json", *socket)
    health = set()
    while level_2.poll() is None:
        # Exit 3 is a check that could not tell, as where the kernel log cannot be read.
        health.add(subprocess.run([sys.argv[1], "health", *socket], capture_output=True, check=False).returncode)
        time.sleep(1)
    code, output = finish(level_2)
    checks["level 2 passes"], checks["health has no warning or failure under load"] = code == 0, health <= {0, 3}
    finish(start("diag", "show", "3", "--verbose", *socket))
    finish(start("health", *socket))
    results = {result["test"]: result for result in json.loads(output)["results"]}
    print({test: round(result["seconds"], 2) for test, result in results.items()})
    for test, name, baseline in [("vram", "bandwidth", "copy"), ("stress", "rate", "product")]:
        for measured in results[test]["measurements"]:
            if measured["name"] == name:
                print(
                    f"{test}: {measured['value']:.4g}, {measured['value'] / baselines[baseline]:.1%} of the {baseline}"
                )

    stress = start("diag", "--test", "stress", "--level", "2", *socket)
    time.sleep(3)
    intruder = intrude()
    try:
        code, output = finish(stress)
        checks["a test stops when a process arrives"] = code == 3 and "busy" in output
        code, output = timed("diag", *socket)
        checks["a busy GPU is refused"] = code == 3 and "busy" in output
        checks["--force overrides that"] = timed("diag", "--test", "compute-queue", "--force", *socket)[0] == 0
    finally:
        intruder.kill()
        intruder.wait()
    return checks


def main():
    baselines = json.loads(subprocess.check_output([sys.executable, "-c", BASELINES]))
    print(baselines)
    with tempfile.TemporaryDirectory() as folder:
        socket = ["--socket", f"{folder}/socket"]
        daemon = start(
            "serve", "--http", "off", "--state", f"{folder}/state", "--plugins", f"{folder}/plugins", *socket
        )
        try:
            while not Path(socket[1]).exists() and daemon.poll() is None:
                time.sleep(0.1)
            finish(start("devices", *socket))
            checks = measure(socket, baselines)
        finally:
            daemon.terminate()
            daemon.wait()
    checks["runs with no daemon can follow each other"] = all(timed("diag")[0] == 0 for _ in range(3))
    for check, holds in checks.items():
        print("ok    " if holds else "FAILED", check)
    sys.exit(0 if all(checks.values()) else 1)


if __name__ == "__main__":
    main()
