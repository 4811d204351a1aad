"""Runs the plugin against a fake host: python3 -m unittest"""

import unittest

from sdk.testing.diagnostic import FakeHost, Verdict


class TemperatureTest(unittest.TestCase):
    def test_only_a_device_over_the_limit_fails(self) -> None:
        host = FakeHost()
        cool = host.smi.add_device(temperature_edge=60)
        hot = host.smi.add_device(temperature_junction=85)
        host.start(limit=80)
        self.assertEqual(host.run(cool).verdict, Verdict.PASS)
        self.assertEqual(host.run(hot).verdict, Verdict.FAIL)
        self.assertEqual(host.run(hot).reason, "85 C, limit 80 C")
