"""Devices and fields that come from DCMI and ROCm-SMI."""

from client import ok
from support import NAME, POWER, SITE, TEMPERATURE, Case, wait_for

XGMI_5_THROUGHPUT = 1505
QUEUE_EVICTION = 2008


class Vendors(Case):
    def test_an_npu_is_read_like_a_gpu(self):
        self.rdc.watch([1], [NAME, POWER, TEMPERATURE])
        self.assertEqual(ok(self.rdc.latest(1, NAME)).str, "Ascend 910B1")
        self.assertEqual([ok(self.rdc.latest(1, field)).l_int for field in (POWER, TEMPERATURE)], [91_900_000, 38_000])

    def test_xgmi_counters_and_kfd_notices(self):
        self.rdc.watch([0], [XGMI_5_THROUGHPUT, QUEUE_EVICTION])
        wait_for(lambda: self.rdc.latest(0, XGMI_5_THROUGHPUT).l_int == 64_000)
        (SITE / "lib/event").write_text("9")
        wait_for(lambda: "evicted" in self.rdc.latest(0, QUEUE_EVICTION).str)
