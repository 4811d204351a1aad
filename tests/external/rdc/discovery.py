"""Devices, the Rsmi service, and 7.0's versions, topology and partitions."""

from client import ok
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from support import BAD_PARAMETER, LIMIT, NAME, NOT_FOUND, POWER, SMI_ERROR, TEMPERATURE, Case, wait_for


class Tree(Case):
    def test_more_devices_than_rdcd_holds_are_listed(self):
        self.assertEqual(list(ok(self.rdc.GetAllDevices()).gpus), list(range(32)))
        self.assertEqual(self.rdc.GetNumDevices().val, 32)
        self.assertEqual(self.rdc.GetDeviceAttributes(gpu_index=31).attributes.device_name, 'Synthetic "Test" GPU')

    def test_a_missing_device_has_no_attributes_and_no_temperature(self):
        for gpu in (32, 1 << 10, 1 << 29, 2**32 - 1):
            reply = self.rdc.GetDeviceAttributes(gpu_index=gpu)
            self.assertEqual((reply.status, reply.attributes.device_name), (SMI_ERROR, ""))
            self.assertEqual(self.rdc.GetTemperature(dv_ind=gpu).ret_val, 1)
            self.assertEqual(self.rdc.GetFanRpms(dv_ind=gpu).ret_val, 1)

    def test_every_temperature_metric(self):
        replies = [self.rdc.GetTemperature(dv_ind=0, metric=metric) for metric in range(14)]
        self.assertEqual([reply.ret_val for reply in replies], [0] * 14)
        self.assertEqual([reply.temperature for reply in replies], [40000, *range(61000, 74000, 1000)])
        self.assertEqual([self.rdc.GetTemperature(dv_ind=1, sensor_type=n).temperature for n in (1, 2)], [51000, 46000])
        asks = [{"metric": 1}, {"sensor_type": 3}, {"sensor_type": 7}, {"metric": 14}, {"metric": -1}]
        self.assertEqual([self.rdc.GetTemperature(dv_ind=1, **ask).ret_val for ask in asks], [2, 2, 1, 1, 1])

    def test_fans(self):
        fan = (self.rdc.GetFanRpms().rpms, self.rdc.GetFanSpeed().speed, self.rdc.GetFanSpeedMax().max_speed)
        self.assertEqual(fan, (1500, 51, 255))
        self.assertEqual([self.rdc.GetFanSpeed(sensor_ind=n).ret_val for n in (1, 99)], [2, 2])

    def test_echo_health_and_reflection(self):
        self.assertEqual(self.rdc.VerifyConnection(magic_num=2**64 - 1).echo_magic_num, 2**64 - 1)
        health = health_pb2_grpc.HealthStub(self.rdc.channel)
        for service in ("", "rdc.RdcAPI"):
            status = health.Check(health_pb2.HealthCheckRequest(service=service)).status
            self.assertEqual(status, health_pb2.HealthCheckResponse.SERVING)
        reflection = ProtoReflectionDescriptorDatabase(self.rdc.channel)
        self.assertLessEqual({"rdc.RdcAPI", "rdc.Rsmi", "rdc.RdcAdmin"}, set(reflection.get_services()))
        self.assertEqual(reflection.FindFileContainingSymbol("rdc.RdcAPI").package, "rdc")

    def test_the_library_gets_no_more_rows_than_its_arrays_hold(self):
        group = ok(self.rdc.CreateGpuGroup()).group_id
        ok(self.rdc.StartJobStats(group_id=group, job_id="wide", update_freq=10**6))
        for client, rows in ((self.rdc, 32), (self.library, 16)):
            stats = ok(client.GetJobStats(job_id="wide"))
            self.assertEqual((stats.num_gpus, len(stats.gpus)), (rows, rows))
        results = ok(self.library.DiagnosticTestCaseRun(group_id=group, test_case=4)).result.gpu_results
        self.assertEqual(len(results), 16)
        self.assertIn(31, [row.gpu_index for row in results], "the one that fails")


class Demo(Case):
    def test_versions(self):
        self.assertRegex(ok(self.rdc7.GetMixedComponentVersion()).version, r"^accelmon \d")
        self.assertEqual(ok(self.rdc7.GetComponentVersion()).version, "none")
        self.assert_status(self.rdc7.GetComponentVersion(component_index=1), BAD_PARAMETER)

    def test_topology_tells_the_fabric_from_the_way_through_the_cpus(self):
        topology = ok(self.rdc7.GetTopology(gpu_index=5)).toppology
        self.assertEqual((topology.num_of_gpus, topology.numa_node), (16, 1))
        self.assertEqual([path.gpu_index for path in topology.link_infos], list(range(16)))
        paths = [(p.link_type, p.hops, p.weight, p.max_bandwidth, p.p2p_accessible) for p in topology.link_infos]
        self.assertEqual(paths[0], (2, 1, 15, 64000, True))
        self.assertEqual(paths[5], (0, 0, 0, 0, False))
        self.assertEqual(paths[8], (1, 3, 40, 32000, False))
        self.assertEqual(paths[12], (1, 2, 40, 32000, False))
        self.assert_status(self.rdc7.GetTopology(gpu_index=16), NOT_FOUND)


def partition(gpu, instance):
    return gpu | instance << 11 | 1 << 27


class Nvidia(Case):
    """The NVML stand-in: GPU 0 has two MIG instances, and GPU 1 none."""

    def test_lists_hold_physical_devices_and_partitions_go_by_encoded_index(self):
        self.assertEqual(list(self.rdc.GetAllDevices().gpus), [0, 1])
        self.assertEqual([self.rdc7.GetNumPartition(gpu_index=gpu).num_partition for gpu in (0, 1)], [2, 1])
        self.assert_status(self.rdc.AddToGpuGroup(group_id=self.rdc.group(), gpu_index=partition(0, 2)), NOT_FOUND)
        part = partition(0, 1)
        self.rdc.watch([0, part], [NAME, TEMPERATURE, POWER, 502])
        self.assertIn("MIG", ok(self.rdc.latest(part, NAME)).str)
        wait_for(lambda: self.rdc.latest(part, 502).status == 0)
        self.assertLess(self.rdc.latest(part, 502).l_int, ok(self.rdc.latest(0, 502)).l_int)
        self.assertEqual([self.rdc.latest(gpu, POWER).status for gpu in (0, part)], [0, NOT_FOUND])
        self.assertGreater(ok(self.rdc.latest(0, TEMPERATURE)).l_int, 10000)

    def test_a_job_on_two_partitions_counts_their_card_once(self):
        parts = [partition(0, 0), partition(0, 1)]
        ok(self.rdc.StartJobStats(group_id=self.rdc.group(*parts), job_id="mig", update_freq=10_000))
        wait_for(lambda: self.rdc.GetJobStats(job_id="mig").summary.energy_consumed > 10)
        stats = self.rdc.GetJobStats(job_id="mig")
        self.assertEqual([row.gpu_id for row in stats.gpus], parts)
        self.assertEqual(stats.summary.energy_consumed, stats.gpus[0].energy_consumed)

    def test_each_client_gets_its_own_numbers_for_links_that_are_up_and_down(self):
        wait_for(lambda: self.rdc7.GetLinkStatus().linkstatus.gpus[1].link_states[0])
        for client, up, down in ((self.rdc7, 3, 2), (self.library7, 1, 0)):
            links = ok(client.GetLinkStatus()).linkstatus
            self.assertEqual(links.num_of_gpus, 2)
            self.assertEqual((links.gpus[1].num_of_links, list(links.gpus[1].link_states)), (4, [up, up, up, down]))


class Large(Case):
    def test_a_group_holds_64_devices(self):
        group = self.rdc.group(*range(64))
        self.assert_status(self.rdc.AddToGpuGroup(group_id=group, gpu_index=64), LIMIT)
