#!/usr/bin/env python3
"""Compare a running daemon's readings with nvidia-smi's, field by field: compare_nvidia_smi.py [HTTP_ADDRESS]

Readings move, so nvidia-smi is sampled around ours, and ours must lie within its range and rounding.
"""

import json
import subprocess
import sys
import time
import urllib.request

MIB = 1 << 20
PCIE_SPEEDS = {1: 2.5e9, 2: 5e9, 3: 8e9, 4: 16e9, 5: 32e9, 6: 64e9}
FLAGS = {"Active": 1, "Not Active": 0, "Yes": 1, "No": 0}
# Our field: nvidia-smi's, and the size of its unit in ours.
FIELDS = {
    "temperature_edge": ("temperature.gpu", 1),
    "temperature_memory": ("temperature.memory", 1),
    "power": ("power.draw", 1),
    "power_limit": ("enforced.power.limit", 1),
    "clock_core": ("clocks.gr", 1e6),
    "clock_memory": ("clocks.mem", 1e6),
    "clock_video": ("clocks.video", 1e6),
    "clock_max_core": ("clocks.max.gr", 1e6),
    "clock_max_memory": ("clocks.max.mem", 1e6),
    "performance_level": ("pstate", None),
    "fan_duty_0": ("fan.speed", 0.01),
    "utilization": ("utilization.gpu", 0.01),
    "memory_activity": ("utilization.memory", 0.01),
    "engine_utilization_encoder": ("utilization.encoder", 0.01),
    "engine_utilization_decoder": ("utilization.decoder", 0.01),
    "engine_utilization_jpeg": ("utilization.jpeg", 0.01),
    "memory_used": ("memory.used", MIB),
    "memory_total": ("memory.total", MIB),
    "memory_reserved": ("memory.reserved", MIB),
    "throttled_power": ("clocks_event_reasons.sw_power_cap", FLAGS),
    "throttled_thermal": ("clocks_event_reasons.sw_thermal_slowdown", FLAGS),
    "throttled_hardware": ("clocks_event_reasons.hw_slowdown", FLAGS),
    "throttle_time_power": ("clocks_event_reasons_counters.sw_power_cap", 1e-6),
    "throttle_time_thermal": ("clocks_event_reasons_counters.sw_thermal_slowdown", 1e-6),
    "pcie_speed": ("pcie.link.gen.current", {str(gen): speed for gen, speed in PCIE_SPEEDS.items()}),
    "pcie_speed_max": ("pcie.link.gen.max", {str(gen): speed for gen, speed in PCIE_SPEEDS.items()}),
    "pcie_width": ("pcie.link.width.current", 1),
    "pcie_width_max": ("pcie.link.width.max", 1),
    "ecc_errors_corrected": ("ecc.errors.corrected.volatile.total", 1),
    "ecc_errors_uncorrected": ("ecc.errors.uncorrected.volatile.total", 1),
    "ecc_corrected_dram": ("ecc.errors.corrected.volatile.dram", 1),
    "ecc_uncorrected_dram": ("ecc.errors.uncorrected.volatile.dram", 1),
    "ecc_corrected_sram": ("ecc.errors.corrected.volatile.sram", 1),
    "ecc_uncorrected_sram": ("ecc.errors.uncorrected.volatile.sram", 1),
    "remapped_rows_corrected": ("remapped_rows.correctable", 1),
    "remapped_rows_uncorrected": ("remapped_rows.uncorrectable", 1),
    "memory_repair_pending": ("remapped_rows.pending", FLAGS),
    "memory_repair_failed": ("remapped_rows.failure", FLAGS),
}


def get(address, path):
    with urllib.request.urlopen(f"http://{address}/api/v1/{path}") as response:
        return json.load(response)


def query(uuid, names, kind="gpu"):
    command = ["nvidia-smi", "-i", uuid, f"--query-{kind}={','.join(names)}", "--format=csv,noheader,nounits"]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return [dict(zip(names, line.split(", "), strict=True)) for line in lines]


def agrees(ours, theirs, unit):
    if any("N/A" in text for text in theirs) or ours is None:
        return ours is None and all("N/A" in text for text in theirs)
    if unit is None:
        return ours in theirs
    if isinstance(unit, dict):
        return ours in [unit[text] for text in theirs]
    numbers = [float(text) for text in theirs]
    rounding = 1 if unit in (MIB, 1e-6) else 0.01
    return min(numbers) - rounding <= ours / unit <= max(numbers) + rounding


def compare(address, device):
    names = [name for name, _ in FIELDS.values()]
    samples = []
    # Longer than the slow fields' period.
    until = time.monotonic() + 7
    while time.monotonic() < until:
        samples += query(device["id"], names)
    values = get(address, f"latest?devices={device['index']}")["devices"][0]["values"]
    samples += query(device["id"], names)
    rows = []
    for field, (name, unit) in FIELDS.items():
        ours = values.get(field, {}).get("value")
        theirs = [sample[name] for sample in samples]
        rows.append((field, ours, theirs[-1], agrees(ours, theirs, unit)))
    processes = len(query(device["id"], ["pid"], "compute-apps"))
    rows.append(("processes", values["processes"]["value"], processes, values["processes"]["value"] == processes))
    identity = query(device["id"], ["name", "driver_version", "vbios_version", "pci.bus_id"])[0]
    known = [device["model"], device["attributes"]["driver_version"], device["attributes"]["firmware_version"]]
    for (name, theirs), ours in zip(identity.items(), [*known, device["pci_address"]], strict=True):
        rows.append((name, ours, theirs, theirs.lower().endswith(ours.lower())))
    for field, ours, theirs, same in rows:
        print(f"{field:28} {ours!s:>24} {theirs!s:>24}  {'ok' if same else 'DIFFERS'}")
    print(f"device {device['index']}: {sum(row[3] for row in rows)} of {len(rows)} agree")
    return all(row[3] for row in rows)


def main():
    address = sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:9477"
    devices = [
        device for device in get(address, "devices") if device["vendor"] == "nvidia" and device["parent"] is None
    ]
    results = [compare(address, device) for device in devices]
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
