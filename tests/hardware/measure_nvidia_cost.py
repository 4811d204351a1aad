#!/usr/bin/env python3
"""What monitoring NVIDIA GPUs at 1 s costs: measure_nvidia_cost.py ACCELMON [--all-smi PROGRAM] [--seconds 60]

The contenders take turns, since they would otherwise wait for each other in the driver. It only reads.
"""

import argparse
import ctypes
import socket
import subprocess
import tempfile
import time
from pathlib import Path

WARM_UP = 8
SCRAPE_PERIOD = 15
# What `nvidia-smi dmon` shows by default.
FIELDS = (
    "power temperature_edge temperature_memory utilization memory_activity engine_utilization clock_core clock_memory"
)
SAME_FIELDS = f"sampling.every = '1h'\n[[sampling.watch]]\nevery = '1s'\nfields = {FIELDS.split()}"
PRIVATE = "plugins = 'plugins'\nstate = 'state'\nsocket = 'ours'\nhttp = 'off'\nrdc.listen = 'off'\n"
MEMORY_TEMPERATURE = 82


def family(pid: int) -> list[int]:
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    return [pid, *(int(child) for listed in lists for child in listed.read_text().split())]


def cpu_seconds(pid: int) -> float:
    # This is how Linux numbers a process's CPU clock.
    return time.clock_gettime((~pid << 3) | 2)


def megabytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024e-6


def scrape(path: Path) -> str:
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        connection.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        return connection.makefile().read().split("\n\n", 1)[1]


def measure(name: str, command: list[str], seconds: int, server: Path | None = None) -> None:
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(WARM_UP)
            before = {pid: cpu_seconds(pid) for pid in family(process.pid)}
            page = ""
            for _ in range(seconds // SCRAPE_PERIOD):
                time.sleep(SCRAPE_PERIOD)
                page = scrape(server) if server else ""
            shares = [(cpu_seconds(pid) - spent) / seconds * 100 for pid, spent in before.items()]
            series = sum(not line.startswith("#") for line in page.splitlines())
            parts = " + ".join(f"{share:.3f}" for share in shares)
            memory = sum(map(megabytes, before))
            print(f"{name:28}{sum(shares):8.3f}% of a core ({parts}){memory:8.1f} MB{series:6} series")
        finally:
            process.terminate()


def measure_ours(name: str, program: str, config: str, seconds: int, folder: Path) -> None:
    file = folder / "config.toml"
    file.write_text(PRIVATE + config)
    measure(name, [program, "serve", "--config", str(file)], seconds, folder / "ours")


def measure_bare_calls(seconds: int) -> None:
    nvml = ctypes.CDLL("libnvidia-ml.so.1")
    count = ctypes.c_uint()
    out = (ctypes.c_uint * 16)()
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)):
        raise SystemExit("NVML does not start")
    gpus = [ctypes.c_void_p() for _ in range(count.value)]
    for index, gpu in enumerate(gpus):
        nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(gpu))
    before = time.process_time()
    for _ in range(seconds):
        for gpu in gpus:
            nvml.nvmlDeviceGetPowerUsage(gpu, out)
            nvml.nvmlDeviceGetTemperature(gpu, 0, out)
            nvml.nvmlDeviceGetFieldValues(gpu, 1, (ctypes.c_uint * 16)(MEMORY_TEMPERATURE))
            nvml.nvmlDeviceGetUtilizationRates(gpu, out)
            for engine in ("Encoder", "Decoder", "Jpg"):
                getattr(nvml, f"nvmlDeviceGet{engine}Utilization")(gpu, out, out)
            for clock in (0, 2):
                nvml.nvmlDeviceGetClockInfo(gpu, clock, out)
        time.sleep(1)
    print(f"{'the bare calls, from Python':28}{(time.process_time() - before) / seconds * 100:8.3f}% of a core")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("accelmon")
    parser.add_argument("--all-smi", metavar="PROGRAM")
    parser.add_argument(
        "--seconds", type=int, default=60, choices=range(SCRAPE_PERIOD, 601, SCRAPE_PERIOD), metavar="N"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        measure_ours("accelmon, dmon's fields", options.accelmon, SAME_FIELDS, options.seconds, Path(folder))
        measure_ours("accelmon, every field", options.accelmon, "", options.seconds, Path(folder))
        measure("nvidia-smi dmon", ["nvidia-smi", "dmon"], options.seconds)
        if options.all_smi:
            theirs = Path(folder, "theirs")
            command = [options.all_smi, "api", "--port", "0", "--socket", str(theirs), "--interval", "1"]
            measure("all-smi api", command, options.seconds, theirs)
    measure_bare_calls(options.seconds)


if __name__ == "__main__":
    main()
