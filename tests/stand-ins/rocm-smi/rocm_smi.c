// A stand-in for the parts of librocm_smi64 that need a real kernel: KFD's events and the XGMI counters.
//
// It has one GPU, at 0000:20:00.0. The file `event` holds the number of an event to deliver, once. With `crash-events`,
// asking for events aborts. It also has one fast reading and one slow one, and with `hang-ecc` the slow one hangs.
#include "../ascend/steer.h"

struct count { uint64_t value, enabled, running; };
struct notification { uint32_t gpu, event; char message[96]; };

static uint64_t mask, reads[16];

int rsmi_init(uint64_t flags) { return flags >> 58 & 1 || getenv("RSMI_MUTEX_THREAD_ONLY") ? 0 : 8; }
int rsmi_num_monitor_devices(uint32_t *count) { return *count = 1, 0; }
int rsmi_dev_pci_id_get(uint32_t gpu, uint64_t *id) { return *id = 0x2000, (int)gpu; }
int rsmi_dev_busy_percent_get(uint32_t gpu, uint32_t *percent) { return *percent = 77, (int)gpu; }

int rsmi_dev_ecc_count_get(uint32_t gpu, uint32_t block, uint64_t *counts) {
    if (setting("hang-ecc", 0, 0)) note("hangs");
    hang_if("hang-ecc", 0);
    counts[0] = counts[1] = 0;
    return gpu || !block;
}

int rsmi_event_notification_init(uint32_t gpu) {
    if (setting("crash-events", 0, 0)) abort();
    return (int)gpu;
}

int rsmi_event_notification_mask_set(uint32_t gpu, uint64_t wanted) { return mask = wanted, (int)gpu; }

int rsmi_event_notification_get(int timeout, uint32_t *count, struct notification *out) {
    uint32_t event = (uint32_t)setting("event", 0, 0);
    *count = !timeout && event && mask >> (event - 1) & 1 && !unlink(path_of("event", 0));
    if (*count) *out = (struct notification){0, event, "4d2:secret-program"};
    return *count ? 0 : 14;
}

int rsmi_dev_counter_group_supported(uint32_t gpu, uint32_t group) { return gpu || group % 10 ? 2 : 0; }
int rsmi_dev_counter_create(uint32_t gpu, uint32_t event, uintptr_t *handle) { return *handle = event + 1, (int)gpu; }
int rsmi_counter_control(uintptr_t handle, uint32_t command, void *unused) { return !handle || command || unused; }

// Between two reads a second passes, for half of which the counter runs and sees 1000 events.
int rsmi_counter_read(uintptr_t handle, struct count *out) {
    uint64_t seconds = ++reads[handle - 1];
    return *out = (struct count){1000, seconds * 1000000000, seconds * 500000000}, 0;
}
