"""What the tests share. `../rdc.rs` starts the daemon, and names its address and folder in variables."""

import os
import time
import unittest
from pathlib import Path

from client import TIMEOUT, Client

ADDRESS = os.environ["RDC_ADDRESS"]
SITE = Path(os.environ["RDC_SITE"])

NOT_SUPPORTED = 1
SMI_ERROR = 2
BAD_PARAMETER = 5
NOT_FOUND = 6
CONFLICT = 7
EXISTS = 9
LIMIT = 10
NO_DATA = 13
PASS, SKIP, WARN, FAIL = range(4)
NAME = 2
TEMPERATURE = 201
POWER = 300
UTILIZATION = 500


def wait_for(check):
    deadline = time.monotonic() + TIMEOUT
    while not (value := check()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.02)
    return value


def set_file(gpu, name, value):
    """Changes a file of the synthetic tree in place, so that no read finds it empty."""
    path = SITE / f"root/sys/class/drm/card{gpu}/device" / name
    with path.open("r+") as file:
        file.write(f"{value}\n".ljust(path.stat().st_size, "\n"))


class Case(unittest.TestCase):
    """Leaves no group or job behind for the next test."""

    def setUp(self):
        self.rdc = Client(ADDRESS)
        self.rdc7 = Client(ADDRESS, "ACCELMON_RDC7_PROTO")
        self.library = Client(ADDRESS, as_library=True)
        self.library7 = Client(ADDRESS, "ACCELMON_RDC7_PROTO", as_library=True)

    def tearDown(self):
        self.rdc.RemoveAllJob()
        for group in self.rdc.GetGroupAllIds().group_ids:
            self.rdc.DestroyGpuGroup(group_id=group)
        for group in self.rdc.GetFieldGroupAllIds().field_group_ids:
            self.rdc.DestroyFieldGroup(field_group_id=group)

    def assert_status(self, reply, status):
        self.assertEqual(reply.status, status, reply)
