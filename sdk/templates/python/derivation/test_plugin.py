"""Runs the plugin against a fake host: python3 -m unittest"""

import unittest

from sdk.testing.derivation import FakeHost


class MemoryFillTest(unittest.TestCase):
    def test_a_device_without_an_input_gets_no_value(self) -> None:
        host = FakeHost()
        host.smi.add_device(memory_used=16, memory_total=64)
        host.smi.add_device(memory_total=64)
        self.assertEqual(host.derive(), {0: {"memory_fill": 0.25}, 1: {"memory_fill": None}})
