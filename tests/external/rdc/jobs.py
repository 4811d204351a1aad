"""Jobs over RDC."""

import time

from client import ok
from support import BAD_PARAMETER, EXISTS, NOT_FOUND, Case, set_file, wait_for


class Jobs(Case):
    def start(self, job, *gpus):
        return self.rdc.StartJobStats(group_id=self.rdc.group(*gpus), job_id=job, update_freq=10_000)

    def stats(self, job):
        return ok(self.rdc.GetJobStats(job_id=job))

    def test_rows_are_the_groups_own_devices_in_rdc_units(self):
        ok(self.start("job", 4, 5))
        set_file(4, "ras/umc_err_count", "ue: 1\nce: 9")
        ok(self.rdc.StopJobStats(job_id="job"))
        stats = self.stats("job")
        self.assertEqual([(row.gpu_id, row.power_usage.average) for row in stats.gpus], [(4, 240), (5, 250)])
        summary = stats.summary
        spreads = ["power_usage", "gpu_clock", "memory_clock", "gpu_utilization", "memory_utilization"]
        spreads = [getattr(summary, name) for name in [*spreads, "gpu_temperature", "pcie_tx"]]
        self.assertEqual(
            [(spread.min_value, spread.average, spread.max_value) for spread in spreads],
            [(240, 245, 250), (1700,) * 3, (1600,) * 3, (54, 54, 55), (7, 8, 9), (44, 44, 45), (2**64 - 1, 0, 0)],
        )
        self.assertEqual((summary.max_gpu_memory_used, summary.ecc_correct, summary.ecc_uncorrect), (6 << 30, 7, 1))
        self.assertAlmostEqual(summary.start_time, time.time(), delta=600)

    def test_energy_grows_with_time_and_not_with_its_square(self):
        before = time.monotonic()
        ok(self.start("job", 0))
        wait_for(lambda: self.stats("job").summary.energy_consumed >= 100)
        ok(self.rdc.StopJobStats(job_id="job"))
        self.assertLessEqual(self.stats("job").summary.energy_consumed, 200 * (time.monotonic() - before))

    def test_jobs_share_a_group_and_stop_alone(self):
        group = self.rdc.group(1)
        for job in "ab":
            ok(self.rdc.StartJobStats(group_id=group, job_id=job, update_freq=10_000))
        ok(self.rdc.StopJobStats(job_id="a"))
        set_file(1, "gpu_busy_percent", 29)
        wait_for(lambda: self.stats("b").summary.gpu_utilization.min_value == 29)
        self.assertGreater(self.stats("b").summary.gpu_utilization.standard_deviation, 0)
        self.assertEqual(self.stats("a").summary.gpu_utilization.min_value, 51)

    def test_statuses(self):
        self.assertEqual([self.start("job", 0).status for _ in range(2)], [0, EXISTS])
        self.assertEqual([self.rdc.StopJobStats(job_id="job").status for _ in range(2)], [0, NOT_FOUND])
        ok(self.start("job", 2))
        self.assertEqual([row.gpu_id for row in self.stats("job").gpus], [2])
        self.assertEqual([self.rdc.RemoveJob(job_id="job").status for _ in range(2)], [0, 0])
        self.assert_status(self.rdc.GetJobStats(job_id="job"), NOT_FOUND)
        self.assert_status(self.start("empty group"), NOT_FOUND)
        self.assert_status(self.rdc.StartJobStats(group_id=9999, job_id="no group"), NOT_FOUND)
        self.assertEqual([self.start(job, 0).status for job in ("", "x" * 300, "x" * 50_000)], [0, 0, BAD_PARAMETER])
        ok(self.rdc.RemoveAllJob())
        self.assert_status(self.rdc.GetJobStats(job_id=""), NOT_FOUND)

    def test_a_job_from_the_command_line_is_the_same_job(self):
        # Made by `accelmon job start` before these tests, of which this is the first.
        self.assertEqual([row.gpu_id for row in self.stats("from the shell").gpus], [6])


class Processes(Case):
    """The NVML stand-in has two on each GPU."""

    def test_a_job_lists_them(self):
        ok(self.rdc.StartJobStats(group_id=self.rdc.group(1), job_id="job"))
        stats = wait_for(lambda: (stats := self.rdc7.GetJobStats(job_id="job")).num_processes and stats)
        self.assertEqual((stats.num_processes, len(stats.processes)), (2, 2))
        self.assertAlmostEqual(stats.processes[0].start_time / 1e6, time.time(), delta=600)
