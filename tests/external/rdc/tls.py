"""Mutual TLS. `../rdc.rs` made two unrelated sets of certificates, `first` and `second`, and installed the first."""

import shutil
import subprocess
import unittest

import grpc
from client import Client, ok
from support import ADDRESS, SITE, wait_for

BY_NAME = ADDRESS.replace("127.0.0.1", "localhost")


def read(*parts):
    return SITE.joinpath(*parts).read_bytes()


class Base(unittest.TestCase):
    def connect(self, server, client):
        trusted, key, certificate = self.FILES
        own = (read(client, key), read(client, certificate)) if client else ()
        return Client(BY_NAME, credentials=grpc.ssl_channel_credentials(read(server, trusted), *own))

    def install(self, name):
        shutil.copytree(SITE / name, SITE / "certificates", dirs_exist_ok=True)

    def assert_refused(self, client):
        with self.assertRaises(grpc.RpcError) as refusal:
            client.GetAllDevices()
        self.assertEqual(refusal.exception.code(), grpc.StatusCode.UNAVAILABLE)

    def test_only_a_trusted_client_is_served(self):
        self.assertEqual(len(ok(self.connect("first", "first").GetAllDevices()).gpus), 8)
        self.assert_refused(self.connect("first", "second"))
        self.assert_refused(self.connect("first", None))
        self.assert_refused(Client(ADDRESS))

    def test_new_files_take_effect_and_broken_ones_do_not(self):
        self.addCleanup(self.install, "first")
        self.install("second")
        ok(self.connect("second", "second").GetAllDevices())
        self.assert_refused(self.connect("second", "first"))
        for key in (SITE / "certificates/server/private").iterdir():
            key.write_text("half written")
        ok(self.connect("second", "second").GetAllDevices())


class Authority(Base):
    FILES = ("client/certs/rdc_cacert.pem", "client/private/rdc_client_cert.key", "client/certs/rdc_client_cert.pem")


class Pinned(Base):
    FILES = ("server/rdc_server.crt", "client/private/rdc_client.key", "client/rdc_client.crt")

    def test_a_pinned_certificate_still_expires(self):
        self.addCleanup(self.install, "first")
        _, key, certificate = self.FILES
        shutil.copytree(SITE / "first", SITE / "expired")
        resign = ["openssl", "x509", "-in", certificate, "-signkey", key, "-days", "-1", "-out", certificate]
        subprocess.run(resign, cwd=SITE / "expired", check=True)
        self.install("expired")
        self.assert_refused(self.connect("expired", "expired"))


class Reset(unittest.TestCase):
    """Over mutual TLS, with hardware writes allowed. GPU 0 is idle, and GPU 1 has a job."""

    def test_a_policy_resets_only_an_idle_device(self):
        credentials = grpc.ssl_channel_credentials(*(read("certificates", name) for name in Authority.FILES))
        rdc = Client(BY_NAME, "ACCELMON_RDC7_PROTO", credentials=credentials)
        group = rdc.group(0, 1)
        ok(rdc.SetHealth(group_id=group, components=0x3F))
        ok(rdc.SetPolicy(group_id=group, policy={"condition": {"type": 1, "value": 1000}, "action": 1}))
        wait_for(lambda: len(rdc.CheckHealth(group_id=group).response.incidents) == 2)
        reasons = {one.gpu_index: one.error.msg for one in rdc.CheckHealth(group_id=group).response.incidents}
        self.assertNotIn("reset not done", reasons[0])
        self.assertIn("reset not done: device 1: the device is busy", reasons[1])


class Config(unittest.TestCase):
    """Over mutual TLS, with hardware writes allowed. Only GPU 0 has clock limits."""

    def test_settings_are_written_and_put_back(self):
        credentials = grpc.ssl_channel_credentials(*(read("certificates", name) for name in Authority.FILES))
        rdc = Client(BY_NAME, "ACCELMON_RDC7_PROTO", credentials=credentials)
        both = rdc.group(0, 1)
        first = rdc.group(0)

        def files(name, gpus=(0, 1)):
            return [(SITE / f"root/sys/class/drm/card{gpu}/device/{name}").read_text().strip() for gpu in gpus]

        def configure(group, kind, value):
            return rdc.SetConfig(group_id=group, setting={"type": kind, "target_value": value}).status

        cap = "hwmon/hwmon0/power1_cap"
        level = "power_dpm_force_performance_level"
        self.assertEqual([configure(both, 2, 250), configure(both, 2, 240), configure(both, 2, 0)], [0, 0, 5])
        self.assertEqual([configure(first, 2, 200), configure(both, 0, 1500)], [7, 2])
        self.assertEqual((files(cap), files(level)), (["240000000"] * 2, ["auto"] * 2))
        self.assertEqual([(s.type, s.target_value) for s in rdc.GetConfig(group_id=both).settings], [(2, 240)])
        ok(rdc.ClearConfig(group_id=both))
        self.assertEqual((files(cap), rdc.GetConfig(group_id=both).status), (["300000000"] * 2, 6))

        self.assertEqual(configure(first, 1, 800), 0)
        self.assertEqual(files(level), ["manual", "auto"])
        ok(rdc.DestroyGpuGroup(group_id=first))
        self.assertEqual(files(level), ["auto"] * 2)
        commands = files("pp_od_clk_voltage", [0])[0].splitlines()[4:]
        self.assertEqual(commands, ["s 1 1500", "c", "s 1 2100", "c", "m 1 800", "c", "m 1 900", "c"])
