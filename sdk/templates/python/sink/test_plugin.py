"""Runs the plugin against a fake host: python3 -m unittest"""

import json
import unittest

from sdk.testing.sink import NODE, FakeHost


class JsonLinesTest(unittest.TestCase):
    def test_a_device_and_the_node_get_a_line_each(self) -> None:
        host = FakeHost()
        host.smi.add_device(power=210.5)
        host.smi.set(NODE, inlet="front")
        lines = [json.loads(line) for line in host.encode().splitlines()]
        expected = [
            {"time": host.daemon.time, "device": 0, "field": "power", "value": 210.5},
            {"time": host.daemon.time, "device": None, "field": "inlet", "value": "front"},
        ]
        self.assertEqual(lines, expected)
