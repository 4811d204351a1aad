"""Tests of interfaces/derivation.py, and of what the SDK refuses."""

import unittest
from unittest.mock import patch

from sdk.testing.derivation import NODE, Absence, CallFailed, FakeHost

# isort: split
from plugin import SummedPower


class DerivationTest(unittest.TestCase):
    def test_the_node_gets_its_field(self):
        host = FakeHost()
        for power in (100, Absence.STALE, 250):
            host.smi.add_device(power=power)
        self.assertEqual(host.derive()[NODE], {"summed_power": 350})

    def test_a_wrong_result_is_named_with_its_place(self):
        for result, problem in [(5, "a list, and is 5"), (["5"], r"\[0\] must be of type float"), ([], "a list of 1")]:
            with self.subTest(problem), patch.object(SummedPower, "derive_node", lambda *_, result=result: result):
                self.assertRaisesRegex(CallFailed, rf"{problem}.*\n  at <lambda> \(test_plugin.py:", FakeHost().derive)

    def test_a_wrong_description_is_named(self):
        for attribute, value in [("inputs", "power"), ("outputs", ["fill"]), ("node_outputs", None)]:
            with self.subTest(attribute), patch.object(SummedPower, attribute, value):
                self.assertRaisesRegex(CallFailed, f"SummedPower.{attribute}.* must be", FakeHost().start)
