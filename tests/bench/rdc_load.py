"""rdc_load.py ADDRESS ACTION NUMBER...: the client's side of the RDC benchmark. An action may print one figure."""

import itertools
import sys
import time

from client import Client, ok

POWER = 300
GROUP = 64
rdc = Client(sys.argv[1])


def watch(gpus, period_ms, samples, *fields):
    for first in range(0, gpus, GROUP):
        rdc.watch(range(first, min(first + GROUP, gpus)), fields, period=period_ms / 1000, samples=samples)


def unwatch(group):
    ok(rdc.UnWatchFields(group_id=group, field_group_id=group))


def period(count):
    """The mean time between samples, in milliseconds."""
    stamps = [sample.ts for sample in itertools.islice(rdc.history(0, POWER), count)]
    print((stamps[-1] - stamps[0]) / (len(stamps) - 1))


def latest(gpus, count):
    while rdc.latest(gpus - 1, POWER).status:
        time.sleep(0.1)
    for call in range(count):
        ok(rdc.latest(call % gpus, POWER))


def repeat(name, **fields):
    return lambda count: [getattr(rdc, name)(**fields) for _ in range(count)]


def since(count):
    """Asks for the oldest and the newest samples in turn."""
    oldest = next(rdc.history(0, POWER)).ts
    newest = oldest
    for step in (2**power for power in range(20, -1, -1)):
        newest += step if rdc.GetFieldSince(field_id=POWER, since_time_stamp=newest + step).status == 0 else 0
    for call in range(count):
        ok(rdc.GetFieldSince(field_id=POWER, since_time_stamp=(oldest, newest)[call % 2]))


def energy(seconds):
    ok(rdc.StartJobStats(group_id=rdc.group(0), job_id="bench", update_freq=100_000))
    time.sleep(seconds)
    ok(rdc.StopJobStats(job_id="bench"))
    print(ok(rdc.GetJobStats(job_id="bench")).summary.energy_consumed)


ACTIONS = {action.__name__: action for action in (watch, unwatch, period, latest, since, energy)}
ACTIONS["refused"] = repeat("GetGpuGroupInfo", group_id=999)
ACTIONS["attributes"] = repeat("GetDeviceAttributes", gpu_index=0)
ACTIONS["discover"] = repeat("GetAllDevices")
ACTIONS["report"] = repeat("GetJobStats", job_id="bench")
ACTIONS[sys.argv[2]](*map(int, sys.argv[3:]))
