"""Watches, values and history."""

import itertools
import math
import time

from client import ok
from support import (
    BAD_PARAMETER,
    CONFLICT,
    NAME,
    NO_DATA,
    NOT_FOUND,
    NOT_SUPPORTED,
    POWER,
    TEMPERATURE,
    UTILIZATION,
    Case,
    set_file,
    wait_for,
)


class Watches(Case):
    def stamps(self, gpu, field, most=500):
        return [sample.ts for sample in itertools.islice(self.rdc.history(gpu, field), most)]

    def refresh(self, times=1):
        for _ in range(times):
            time.sleep(0.002)
            ok(self.rdc.UpdateAllFields(wait_for_update=1))

    def test_values_come_in_rdc_units(self):
        expected = {
            1: 8, 4: 0x740F, 9: 1, 100: 1_700_000_000, 101: 1_600_000_000, 200: 48_000, 201: 43_000, 300: 230_000_000,
            500: 53, 508: 53, 501: 4 << 30, 502: 64 << 30, 600: 3, 601: 0, 604: 1, 628: 2,
        }  # fmt: skip
        self.rdc.watch([3], list(expected))
        for field, value in expected.items():
            reply = ok(self.rdc.latest(3, field))
            self.assertEqual((reply.field_id, reply.rdc_status, reply.type, reply.l_int), (field, 0, 0, value))
            self.assertAlmostEqual(reply.ts / 1000, time.time(), delta=600)

    def test_a_name_is_text_and_its_history_ends(self):
        self.rdc.watch([0], [NAME], period=3600)
        reply = ok(self.rdc.latest(0, NAME))
        self.assertEqual((reply.type, reply.str), (2, 'Synthetic "Test" GPU'))
        self.assertEqual([sample.str for sample in self.rdc.history(0, NAME)], [reply.str])

    def test_what_is_not_watched_or_not_there_has_a_status(self):
        self.rdc.watch([0, 7], [POWER, 501, 600, 800, 2000])
        asks = [(0, TEMPERATURE), (1, POWER), (8, POWER), (0, 800), (0, 2000), (7, 501), (7, 600)]
        self.assertEqual([self.rdc.latest(*ask).status for ask in asks], [NOT_FOUND] * len(asks))
        self.assertEqual([self.stamps(*ask) for ask in asks], [[]] * len(asks))
        self.assert_status(self.rdc.latest(0, 999), NOT_SUPPORTED)
        self.assert_status(self.rdc.GetFieldSince(field_id=999), NOT_SUPPORTED)
        self.assert_status(self.rdc.GetFieldSince(field_id=POWER, since_time_stamp=2**64 - 1), NOT_FOUND)

    def test_without_an_edge_sensor_the_junction_answers(self):
        self.rdc.watch([7], [TEMPERATURE])
        self.assertEqual(ok(self.rdc.latest(7, TEMPERATURE)).l_int, 57_000)
        wait_for(lambda: len(self.stamps(7, TEMPERATURE)) >= 200)

    def test_an_update_really_reads_and_a_failed_read_is_not_the_last_good_value(self):
        self.rdc.watch([1], [UTILIZATION], period=3600)
        for text, expected in [("29", (0, 29)), ("nonsense", (NO_DATA, 0)), ("0", (0, 0))]:
            set_file(1, "gpu_busy_percent", text)
            self.refresh()
            reply = self.rdc.latest(1, UTILIZATION)
            self.assertEqual((reply.status, reply.l_int), expected)

    def test_a_temperature_below_zero_is_in_twos_complement(self):
        set_file(2, "hwmon/hwmon0/temp1_input", -5000)
        self.rdc.watch([2], [TEMPERATURE])
        self.assertEqual(ok(self.rdc.latest(2, TEMPERATURE)).l_int, 2**64 - 5000)

    def test_the_count_holds_exactly(self):
        self.rdc.watch([0], [POWER], period=1, samples=5)
        self.refresh(times=20)
        wait_for(lambda: len(self.stamps(0, POWER)) == 5)

    def test_the_age_holds_exactly(self):
        self.rdc.watch([0], [POWER], age=0.1)
        first = self.stamps(0, POWER, 1)[0]
        wait_for(lambda: self.rdc.latest(0, POWER).ts > first + 400)
        newest = self.rdc.latest(0, POWER).ts
        self.assertGreaterEqual(self.stamps(0, POWER, 1)[0], newest - 100)

    def test_no_retention_keeps_the_latest(self):
        for gpu, (age, samples) in enumerate([(0, 0), (0, 9), (9, 0)]):
            self.rdc.watch([gpu], [POWER], period=1, age=age, samples=samples)
            self.refresh(times=3)
            latest = ok(self.rdc.latest(gpu, POWER))
            self.assertGreaterEqual(self.stamps(gpu, POWER)[0], latest.ts)

    def test_a_slow_watch_shows_one_sample_a_period(self):
        self.rdc.watch([0], [POWER], period=10**6)
        self.refresh(times=5)
        self.assertEqual(len(self.stamps(0, POWER)), 1)

    def test_extreme_limits_are_harmless_and_iteration_advances(self):
        self.rdc.watch([0], [POWER], period=0, age=math.inf, samples=2**32 - 1)
        wait_for(lambda: len(self.stamps(0, POWER, 200)) == 200)
        pair = {"group_id": self.rdc.group(1), "field_group_id": 0}
        ok(self.rdc.WatchFields(**pair, update_freq=2**64 - 1, max_keep_age=1e300, max_keep_samples=2**32 - 1))
        self.assertEqual(len(self.stamps(1, POWER)), 1)
        ok(self.rdc.UnWatchFields(**pair))

    def test_bad_watches_are_refused(self):
        pair = {"group_id": self.rdc.group(0), "field_group_id": 0}
        for age in (math.nan, -1, -math.inf):
            self.assert_status(self.rdc.WatchFields(**pair, max_keep_age=age), BAD_PARAMETER)
        self.assert_status(self.rdc.UnWatchFields(**pair), NOT_FOUND)
        self.assert_status(self.rdc.WatchFields(group_id=9999), NOT_FOUND)
        self.assert_status(self.rdc.WatchFields(group_id=pair["group_id"], field_group_id=9999), NOT_FOUND)
        self.assertEqual([self.rdc.WatchFields(**pair).status for _ in range(2)], [0, CONFLICT])

    def test_an_unwatch_keeps_what_was_sampled_and_adds_nothing(self):
        pair = self.rdc.watch([0], [POWER])
        wait_for(lambda: len(self.stamps(0, POWER)) >= 5)
        self.assertEqual([self.rdc.UnWatchFields(**pair).status for _ in range(2)], [0, 0])
        kept = self.stamps(0, POWER)
        self.refresh(times=3)
        self.assertEqual(self.stamps(0, POWER), kept)
        self.assertGreaterEqual(len(kept), 3)
        wait_for(lambda: self.rdc.latest(0, POWER).status == NOT_FOUND)
        ok(self.rdc.WatchFields(**pair))

    def test_destroying_a_group_ends_its_watches_and_no_others(self):
        first, second, third = (self.rdc.watch([gpu], [POWER]) for gpu in range(3))
        ok(self.rdc.StartJobStats(group_id=first["group_id"], job_id="job"))
        ok(self.rdc.DestroyGpuGroup(group_id=first["group_id"]))
        ok(self.rdc.DestroyFieldGroup(field_group_id=second["field_group_id"]))
        self.assertEqual([self.rdc.latest(gpu, POWER).status for gpu in range(3)], [NOT_FOUND, NOT_FOUND, 0])
        ok(self.rdc.UnWatchFields(**third))
        ok(self.rdc.StopJobStats(job_id="job"))

    def test_a_derived_field_is_watched_like_any_other(self):
        self.rdc.watch([0], [10000])
        wait_for(lambda: len(self.stamps(0, 10000)) >= 3)
        reply = ok(self.rdc.latest(0, 10000))
        self.assertEqual((reply.type, reply.dbl), (1, 2.5))
