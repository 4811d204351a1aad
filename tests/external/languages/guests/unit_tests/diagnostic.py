"""Tests of interfaces/diagnostic.py, and of what the SDK refuses."""

import unittest
from dataclasses import dataclass, field
from typing import Literal, TypedDict
from unittest.mock import patch

from sdk.testing.diagnostic import Absence, CallFailed, FakeHost, Verdict

# isort: split
from accelmon import PluginError, smi
from accelmon.config import ConfigError, read_record
from accelmon.diagnostic import Measurement, Outcome
from plugin import Everything


def full_host():
    host = FakeHost()
    host.smi.add_device()
    host.smi.add_device()
    host.files.add("/sys/site/rack", "7")
    host.commands.add("shout", stdout="QUIET")
    host.endpoints.add("bmc", "/power", status=202)
    return host


class FakeHostTest(unittest.TestCase):
    def test_every_interface_answers(self):
        host = full_host()
        host.events.add("xid", device=0, code=79)
        host.events.add("xid", device=0, code=79)
        host.incidents.close(host.incidents.add("ecc", device=0))
        host.incidents.add("thermal", device=1, severity="warn")
        host.owners.add(1, job="42")
        self.assertEqual(host.run().reason, "file rack 7; command QUIET; endpoint 202")
        self.assertEqual(host.log.lines[0][1], "fake-node has 1 kinds, 1 open, 1 owners")
        self.assertEqual(host.incidents.health().devices, bytes([0, 1]))
        self.assertEqual(host.commands.runs, [("shout", b"quiet")])
        self.assertEqual(host.endpoints.requests[0][1].body, b"on")
        self.assertEqual(host.health.judged[1].measurements[0].value, 7)
        self.assertEqual(host.health.every_seconds, 1)
        self.assertEqual(host.health.calls, ["refresh_readings"])

    def test_a_kernel_line_is_an_event_once_and_only_after_a_whole_run(self):
        host = FakeHost()
        with self.assertRaisesRegex(CallFailed, "device 1 is not one that this run was asked to test"):
            host.run()
        host.smi.add_device()
        host.smi.add_device()
        host.kernel_log.add("Link down")
        with self.assertRaisesRegex(CallFailed, "cannot read /sys/site"):
            host.run()
        self.assertEqual(host.events.all, [])
        host.files.add("/sys/site/rack", "7")
        host.commands.add("shout")
        host.endpoints.add("bmc", "/other")
        self.assertIn("endpoint 404", host.run().reason)
        host.run()
        self.assertEqual([event.message for event in host.events.all], ["Link down"])

    def test_readings_have_a_history_and_may_be_absent(self):
        host = FakeHost()
        device = host.smi.add_device(power=100)
        host.daemon.time += 10
        host.smi.set(device, power=150, fan=Absence.LOST)
        self.assertEqual(smi.history(device, "power", 60).values, [100, 150])
        self.assertEqual(smi.history(device, "power", 5).values, [150])
        self.assertIsNone(smi.read(device, "voltage"))
        self.assertRaisesRegex(PluginError, "lost", smi.read, device, "fan")

    def test_hardware_is_left_to_the_real_host(self):
        with self.assertRaisesRegex(CallFailed, "the fake host has no clocks.set_mode"):
            full_host().run(level=2)


class MistakesTest(unittest.TestCase):
    def test_a_wrong_result_is_named_with_its_place(self):
        cases = {
            "reason must be of type str, and is 42": lambda *_: Outcome(Verdict.PASS, 42),
            "verdict must be one of Verdict's members": lambda *_: Outcome("pass", ""),
            "action must be of type str": lambda *_: Outcome(Verdict.PASS, "", ["reseat"]),
            "must be of type Outcome, and is None": lambda *_: None,
            "value must be of type float": lambda *_: Outcome(Verdict.PASS, "").measured("gap", "7"),
            r"measurements\[0\].unit must be": lambda *_: Outcome(
                Verdict.PASS, "", None, [Measurement("gap", 7, None)]
            ),
        }
        for problem, run in cases.items():
            with self.subTest(problem), patch.object(Everything, "run", run):
                self.assertRaisesRegex(
                    CallFailed, rf"{problem}.*\n  at <lambda> \(test_plugin.py:\d+\)", FakeHost().run
                )

    def test_a_wrong_description_is_named(self):
        for attribute, value in [
            ("summary", None),
            ("scope", "node"),
            ("level", 300),
            ("paths", "/sys"),
            ("version", 1),
        ]:
            with self.subTest(attribute), patch.object(Everything, attribute, value):
                self.assertRaisesRegex(CallFailed, f"{attribute} must be", FakeHost().start)


class Port(TypedDict):
    rate: float


@dataclass
class Rack:
    units: int


@dataclass
class Settings:
    allowed: dict[str, list[str]] = field(default_factory=dict)
    limit: float | None = None
    mode: Literal["fast", "full"] = "fast"
    window: tuple[int, int] = (0, 1)
    ports: list[Port] = field(default_factory=list)
    rack: Rack | None = None


class ConfigTest(unittest.TestCase):
    def test_right_settings_get_their_types(self):
        settings = read_record({"limit": 3, "window": [1, 2], "ports": [{"rate": 1}], "rack": {"units": 4}}, Settings)
        self.assertEqual(settings, {"limit": 3, "window": (1, 2), "ports": [{"rate": 1}], "rack": Rack(4)})

    def test_a_wrong_setting_is_named_at_any_depth(self):
        cases = {
            "allowed.h100 must be a list": {"allowed": {"h100": "96.00"}},
            "allowed.h100[1] must be a string": {"allowed": {"h100": ["96.00", 97]}},
            "limit must be a number": {"limit": "3"},
            "mode must be one of fast, full": {"mode": "slow"},
            "window must be a list of 2": {"window": [1]},
            "ports[0].rate must be set": {"ports": [{}]},
            "unknown key rack.unit; the keys are: units": {"rack": {"unit": 4}},
            "rack.units must be a whole number": {"rack": {"units": True}},
        }
        for problem, settings in cases.items():
            with self.subTest(problem), self.assertRaises(ConfigError) as raised:
                read_record(settings, Settings)
            self.assertEqual(str(raised.exception), problem)
