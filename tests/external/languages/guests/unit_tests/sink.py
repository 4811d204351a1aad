"""Tests of interfaces/sink.py, and of what the SDK refuses."""

import unittest
from unittest.mock import patch

from sdk.testing.sink import NODE, CallFailed, FakeHost

# isort: split
from plugin import News


class SinkTest(unittest.TestCase):
    def test_news_is_given_once(self):
        host = FakeHost()
        host.smi.add_device(power=100)
        host.smi.set(NODE, summed_power=100)
        host.incidents.add("ecc", device=0, reason="2 errors")
        host.events.add("xid", message="fell off the bus")
        self.assertEqual(host.encode(), b"node summed_power\n")
        host.encode()
        self.assertEqual(host.delivery.also_sent, [("/news", b"incident 2 errors\nevent fell off the bus\n")])
        self.assertEqual(host.delivery.path, "/samples")

    def test_news_has_closed_incidents_and_jobs(self):
        host = FakeHost()
        host.incidents.close(host.incidents.add("ecc"))
        host.delivery.add_job("42", {"energy": 5})
        news = host.delivery.take_news()
        self.assertEqual([change.closed for change in news.incidents], [None, host.daemon.time])
        self.assertEqual(news.jobs[0].json, '{"energy": 5}')

    def test_a_wrong_result_is_named_with_its_place(self):
        with patch.object(News, "begin", lambda _: ["header"]):
            self.assertRaisesRegex(CallFailed, r"returned list\n  at <lambda> \(test_plugin.py:", FakeHost().begin)

    def test_a_wrong_description_is_named(self):
        for attribute, value in [("headers", {"a": "b"}), ("headers", [("a", 1)]), ("final_statuses", [70000])]:
            with self.subTest(value), patch.object(News, attribute, value):
                self.assertRaisesRegex(CallFailed, f"{attribute}.* must be", FakeHost().start)
