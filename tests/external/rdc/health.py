"""7.0's health watches, policies and event fields."""

from client import TIMEOUT, ok
from google.protobuf import message_factory
from support import BAD_PARAMETER, NOT_FOUND, SITE, Case, set_file, wait_for

PCIE = 0x1
MEMORY = 0x4
THERMAL = 0x10
ALL = 0x3F
PAGES, HEAT, POWER = range(3)
RESET = 1
PERMISSION = 14


def policy(kind, value, action=0):
    return {"condition": {"type": kind, "value": value}, "action": action}


def log(sequence, text):
    with (SITE / "root/dev/kmsg").open("a") as file:
        file.write(f"3,{sequence},1000,-;{text}\n")


class Tree(Case):
    def listen(self, group):
        method = self.rdc7.methods["RegisterPolicy"]
        request, reply = map(message_factory.GetMessageClass, (method.input_type, method.output_type))
        call = self.rdc7.channel.unary_stream("/rdc.RdcAPI/RegisterPolicy", request.SerializeToString, reply.FromString)
        return call(request(group_id=group), timeout=TIMEOUT)

    def incidents(self, group):
        return ok(self.rdc7.CheckHealth(group_id=group)).response.incidents

    def test_a_watch_shows_its_groups_incidents_in_its_components(self):
        group = self.rdc.group(0, 1)
        other = self.rdc.group(2)
        self.assert_status(self.rdc7.CheckHealth(group_id=group), NOT_FOUND)
        self.assert_status(self.rdc7.SetHealth(group_id=group, components=0x40), BAD_PARAMETER)
        self.assert_status(self.rdc7.SetHealth(group_id=999, components=ALL), NOT_FOUND)
        for watched in (group, other):
            ok(self.rdc7.SetHealth(group_id=watched, components=ALL))
        self.assertEqual(self.rdc7.CheckHealth(group_id=group).response.overall_health, 0)

        set_file(1, "hwmon/hwmon0/temp2_input", 110_000)
        (incident,) = wait_for(lambda: self.incidents(group))
        self.assertEqual((incident.gpu_index, incident.component, incident.health), (1, THERMAL, 2))
        self.assertEqual(self.rdc7.CheckHealth(group_id=group).response.overall_health, 2)
        self.assertFalse(self.incidents(other))
        ok(self.rdc7.SetHealth(group_id=group, components=PCIE | MEMORY))
        self.assertEqual((self.rdc7.GetHealth(group_id=group).components, len(self.incidents(group))), (5, 0))
        ok(self.rdc7.ClearHealth(group_id=group))
        self.assertEqual(ok(self.rdc7.GetHealth(group_id=group)).components, 0)

    def test_a_policy_notifies_and_ends_with_its_group(self):
        group = self.rdc.group(3)
        watcher = self.rdc.group(3)
        ok(self.rdc7.SetHealth(group_id=watcher, components=ALL))
        self.assert_status(self.rdc7.SetPolicy(group_id=group), BAD_PARAMETER)
        self.assert_status(self.rdc7.SetPolicy(group_id=group, policy=policy(HEAT, 1, RESET)), PERMISSION)
        self.assert_status(self.rdc7.SetConfig(group_id=group, setting={"type": 2, "target_value": 200}), PERMISSION)
        for rule in (policy(PAGES, 0), policy(POWER, 1), policy(POWER, 250_000_000)):
            ok(self.rdc7.SetPolicy(group_id=group, policy=rule))
        listed = ok(self.rdc7.GetPolicy(group_id=group)).response
        self.assertEqual((listed.count, listed.policies[1].condition.value), (2, 250_000_000))
        ok(self.rdc7.DeletePolicy(group_id=group, condition_type=PAGES))
        self.assert_status(self.rdc7.DeletePolicy(group_id=group, condition_type=PAGES), NOT_FOUND)
        self.assert_status(next(self.listen(999)), NOT_FOUND)

        notices = self.listen(group)
        set_file(3, "hwmon/hwmon0/power1_average", 260_000_000)
        notice = next(one for one in notices if one.condition.value > 1)
        self.assertEqual((notice.group_id, notice.condition.type, notice.value), (group, POWER, 260_000_000))
        self.assertIn("rdc-policy", wait_for(lambda: self.incidents(watcher))[0].error.msg)
        ok(self.rdc.DestroyGpuGroup(group_id=group))
        self.assertTrue(all(one.group_id == group for one in notices))
        wait_for(lambda: not self.incidents(watcher))

    def test_event_fields_give_each_event_since_the_watch(self):
        self.rdc.watch([4, 5], [2000, 2002, 2003])
        self.assert_status(self.rdc.latest(4, 2000), NOT_FOUND)
        log(1, "amdgpu 0000:24:00.0: amdgpu: [gfxhub] page fault (src_id:0")
        log(2, "amdgpu 0000:24:00.0: amdgpu: GPU reset begin!")
        self.assertIn("reset has begun", wait_for(lambda: self.rdc.latest(4, 2002).str))
        log(3, "amdgpu 0000:24:00.0: amdgpu: [gfxhub] page fault (src_id:0")
        wait_for(lambda: len(list(self.rdc.history(4, 2000))) == 2)
        self.assertEqual([list(self.rdc.history(*key)) for key in ((5, 2000), (4, 2003))], [[], []])
