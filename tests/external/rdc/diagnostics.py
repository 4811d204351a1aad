"""Diagnostics and their numbers. GPU 2 is too hot; a plugin named `vram` warns, and one named `stress` passes."""

from client import ok
from support import FAIL, NOT_FOUND, NOT_SUPPORTED, PASS, SKIP, WARN, Case


class Numbered(Case):
    def level(self, client, level, *gpus):
        response = ok(client.DiagnosticRun(group_id=self.rdc.group(*gpus), level=level)).response
        self.assertEqual(response.results_count, len(response.diag_info))
        return {result.test_case: result for result in response.diag_info}

    def names(self, client, count):
        """The test that each number runs alone."""
        group = self.rdc.group(0)
        replies = [client.DiagnosticTestCaseRun(group_id=group, test_case=number) for number in range(count + 1)]
        self.assert_status(replies.pop(), NOT_SUPPORTED)
        self.assertEqual([reply.result.test_case for reply in replies], list(range(count)))
        return [reply.result.info.split(":")[0] for reply in replies]


class Unset(Numbered):
    def test_a_generated_client_gets_what_the_names_say(self):
        expected = "compute-process sdma-queue compute-queue vram sys-mem topology stress parameters"
        self.assertEqual(self.names(self.rdc, 8), expected.split())
        self.assertEqual([len(self.level(self.rdc, level, 0)) for level in (0, 1, 2, 99)], [0, 5, 8, 8])

    def test_the_library_gets_the_numbers_of_7_but_five_starts_no_load(self):
        expected = "compute-process compute-queue sys-mem topology parameters parameters vram sdma-queue stress"
        self.assertEqual(self.names(self.library, 14)[:9], expected.split())
        long_form = self.library.DiagnosticTestCaseRun(group_id=self.rdc.group(0), test_case=9)
        self.assertIn("at level 3", long_form.result.info)

    def test_the_library_gets_five_results_and_loses_no_finding(self):
        results = self.level(self.library, 3, 0)
        self.assertEqual(sorted(results), [0, 1, 2, 3, 4])
        self.assertEqual(results[2].status, WARN)
        self.assertRegex(results[2].info, r"^vram: warn: planted \\u\{1b\}.*; sys-mem: ")
        self.assertEqual(results[1].status, SKIP, "the pass of stress is not that of compute-queue")

    def test_a_hot_device_fails_under_its_own_index(self):
        result = self.level(self.rdc, 1, 1, 2, 7)[7]
        self.assertEqual((result.status, result.per_gpu_result_count), (FAIL, 3))
        rows = [(row.gpu_index, row.gpu_result.code) for row in result.gpu_results]
        self.assertEqual(rows, [(1, PASS), (2, FAIL), (7, PASS)])
        self.assertRegex(result.info, "^parameters: fail: ")

    def test_a_case_whose_plugin_is_disabled_is_a_skip_that_says_so(self):
        result = ok(self.rdc.DiagnosticTestCaseRun(group_id=self.rdc.group(0), test_case=0)).result
        self.assertEqual(result.status, SKIP)
        self.assertIn("it is disabled", result.info)

    def test_a_missing_or_empty_group_is_refused(self):
        for group in (9999, self.rdc.group()):
            self.assert_status(self.rdc.DiagnosticRun(group_id=group, level=1), NOT_FOUND)
            self.assert_status(self.rdc.DiagnosticTestCaseRun(group_id=group), NOT_FOUND)

    def test_a_streaming_client_gets_one_message(self):
        run = self.rdc.channel.unary_stream("/rdc.RdcAPI/DiagnosticRun")
        self.assertEqual(len(list(run(bytes([8, self.rdc.group(0), 16, 1])))), 1)


class SetTo61(Numbered):
    def test_the_setting_holds_for_every_client(self):
        for client in (self.rdc, self.library):
            self.assertEqual(self.names(client, 6)[3:], ["topology", "stress", "parameters"])
            self.assertEqual(list(self.level(client, 2, 0)), [0, 3, 5, 1, 2, 4])


class Active(Case):
    """On the demo, where device 1 is busy and device 2 has a stuck bit."""

    def run_case(self, number, gpus, config=""):
        return ok(
            self.rdc.DiagnosticTestCaseRun(group_id=self.rdc.group(*gpus), test_case=number, config=config)
        ).result

    def test_a_busy_device_is_a_skip_with_the_reason(self):
        rows = [row.gpu_result for row in self.run_case(3, [0, 1, 2]).gpu_results]
        self.assertEqual([row.code for row in rows], [PASS, SKIP, FAIL])
        self.assertIn("held by process 5000001", rows[1].msg)

    def test_the_config_reaches_stress(self):
        result = self.run_case(6, [0], "actions:\n- module: babel\n\0")
        self.assertEqual(result.status, SKIP)
        self.assertIn('module "babel" is not supported', result.info)
