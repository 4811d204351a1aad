"""Device groups, field groups, and bad input."""

import os
import socket
from pathlib import Path

import grpc
from client import Client, ok
from support import ADDRESS, BAD_PARAMETER, LIMIT, NOT_FOUND, NOT_SUPPORTED, POWER, Case


class Groups(Case):
    def test_ids_count_up_and_are_never_used_again(self):
        first = ok(self.rdc.CreateGpuGroup(group_name="all")).group_id
        info = self.rdc.GetGpuGroupInfo(group_id=first)
        self.assertEqual((info.group_name, list(info.entity_ids)), ("all", list(range(8))))
        ok(self.rdc.DestroyGpuGroup(group_id=first))
        self.assertEqual([self.rdc.group(), self.rdc.group()], [first + 1, first + 2])
        self.assertEqual(list(self.rdc.GetGroupAllIds().group_ids), [first + 1, first + 2])
        for missing in (0, first, 2**32 - 1000):
            self.assert_status(self.rdc.GetGpuGroupInfo(group_id=missing), NOT_FOUND)
            self.assert_status(self.rdc.DestroyGpuGroup(group_id=missing), NOT_FOUND)

    def test_members_keep_their_order_and_join_once(self):
        group = self.rdc.group(5, 2)
        self.assertEqual(list(self.rdc.GetGpuGroupInfo(group_id=group).entity_ids), [5, 2])
        self.assert_status(self.rdc.AddToGpuGroup(group_id=group, gpu_index=2), BAD_PARAMETER)
        self.assert_status(self.rdc.AddToGpuGroup(group_id=group, gpu_index=8), NOT_FOUND)
        self.assert_status(self.rdc.AddToGpuGroup(group_id=group + 1, gpu_index=0), NOT_FOUND)

    def test_the_built_in_field_group_is_readable_unlisted_and_permanent(self):
        info = ok(self.rdc.GetFieldGroupInfo(field_group_id=0))
        self.assertEqual(info.filed_group_name, "JobStatsFields")
        self.assertEqual(list(info.field_ids), [501, 300, 100, 500, 400, 401, 101, 201])
        self.assertEqual(list(self.rdc.GetFieldGroupAllIds().field_group_ids), [])
        self.assert_status(self.rdc.DestroyFieldGroup(field_group_id=0), BAD_PARAMETER)

    def test_limits_hold_exactly(self):
        self.assertEqual([self.rdc.CreateGpuGroup().status for _ in range(65)], [0] * 64 + [LIMIT])
        self.assertEqual([self.rdc.CreateFieldGroup().status for _ in range(64)], [0] * 63 + [LIMIT])

    def test_there_may_be_512_watches(self):
        groups = [self.rdc.group(0) for _ in range(57)]
        lists = [ok(self.rdc.CreateFieldGroup(field_ids=[POWER])).field_group_id for _ in range(9)]
        pairs = [{"group_id": group, "field_group_id": fields} for group in groups for fields in lists]
        self.assertEqual(
            [self.rdc.WatchFields(**pair, update_freq=10**6).status for pair in pairs], [0] * 512 + [LIMIT]
        )

    def test_long_and_unknown_field_lists_are_refused(self):
        lists = ([POWER] * 128, [POWER] * 129, [POWER] * 1000, [POWER, 0], [POWER, 999], [19999])
        statuses = [self.rdc.CreateFieldGroup(field_ids=ids).status for ids in lists]
        self.assertEqual(statuses, [0, LIMIT, LIMIT, NOT_SUPPORTED, NOT_SUPPORTED, NOT_SUPPORTED])

    def test_every_id_of_every_version_is_accepted(self):
        table = os.environ.get("ACCELMON_RDC_FIELD_IDS")
        if not table:
            self.skipTest("ACCELMON_RDC_FIELD_IDS is not set")
        cells = {cell for row in Path(table).read_text().splitlines()[1:] for cell in row.split("\t")[1:]}
        ids = sorted(int(cell) for cell in cells - {"-", "0"})
        self.assertGreater(len(ids), 150)
        self.assertEqual([id for id in ids if self.rdc.latest(0, id).status == NOT_SUPPORTED], [])
        self.rdc.watch([0], ids[:128])
        self.rdc.watch([0], ids[128:])

    def test_a_long_name_is_cut_between_characters(self):
        group = ok(self.rdc.CreateGpuGroup(group_name="é" * 10_000)).group_id
        self.assertEqual(self.rdc.GetGpuGroupInfo(group_id=group).group_name, "é" * 127)

    def test_oversized_and_garbled_messages_are_refused(self):
        garbled = self.rdc.channel.unary_unary("/rdc.RdcAPI/CreateGpuGroup")
        for call, code in [
            (lambda: self.rdc.CreateFieldGroup(field_ids=[POWER] * 100_000), "OUT_OF_RANGE"),
            (lambda: self.rdc.CreateGpuGroup(group_name="x" * 65_536), "OUT_OF_RANGE"),
            (lambda: self.rdc.CreateGpuGroup(group_name="x" * 20_000_000), "OUT_OF_RANGE"),
            (lambda: garbled(b"\x12\x02\xff\xfe"), "INTERNAL"),
            (lambda: self.rdc.channel.unary_unary("/rdc.RdcAPI/NoSuchCall")(b""), "UNIMPLEMENTED"),
        ]:
            with self.assertRaises(grpc.RpcError) as refusal:
                call()
            self.assertEqual(refusal.exception.code().name, code)
        self.assertEqual(list(self.rdc.GetGroupAllIds().group_ids), [])

    def test_a_thousand_idle_connections_keep_nobody_out(self):
        ok(self.rdc.GetAllDevices())
        host, port = ADDRESS.split(":")
        idle = [self.enterContext(socket.create_connection((host, port), timeout=60)) for _ in range(1000)]
        ok(self.rdc.GetAllDevices())
        ok(Client(ADDRESS).GetAllDevices())
        self.assertEqual(idle[0].recv(1), b"", "the oldest is closed")
