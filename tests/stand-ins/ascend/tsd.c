// A stand-in for libtsdclient.so. It notes each call in the file `calls`.
//
// Files: tsd-open and tsd-queues (the status of those calls).
#include "steer.h"

struct gateway { const char *group; uint64_t policy, interval; char spare[128]; };
struct report { char tag[64]; int32_t device; size_t length; void *data; };

static int32_t (*reporter)(uint32_t, uint32_t, void *, uint32_t);
static int is_open;

#define NOTE(...)                                                                                                      \
    char line[512];                                                                                                    \
    snprintf(line, sizeof line, __VA_ARGS__);                                                                          \
    note(line)

uint32_t TsdOpenEx(uint32_t device, uint32_t ranks, uint32_t mode) {
    NOTE("open %u %u %u", device, ranks, mode);
    uint32_t status = (uint32_t)setting("tsd-open", 0, 0);
    return is_open = !status, status;
}

uint32_t TsdInitFlowGw(uint32_t device, const struct gateway *it) {
    if (!it) return 1;
    NOTE("queues %u %s %d %d", device, it->group ? it->group : "-", (int)it->policy, (int)it->interval);
    uint32_t status = (uint32_t)setting("tsd-queues", 0, 0);
    return is_open = !status, status;
}

uint32_t TsdClose(uint32_t device) {
    NOTE("close %u", device);
    return is_open = 0;
}

uint32_t TsdSetAttr(const char *key, const char *value) {
    if (!key || !value) return 1;
    NOTE("%s=%s", key, value);
    return 0;
}

uint32_t UpdateProfilingMode(uint32_t device, uint32_t mode) {
    uint32_t most = 0;
    struct report report = {"mode", (int32_t)device, sizeof mode, &mode};
    if (is_open && reporter && !reporter(1, 3, &most, sizeof most) && most) reporter(1, 0, &report, sizeof report);
    return 0;
}

uint32_t TsdOpen(uint32_t device, uint32_t ranks) { return TsdOpenEx(device, ranks, 0); }
uint32_t TsdInitQs(uint32_t device, const char *group) { return TsdInitFlowGw(device, &(struct gateway){.group = group}); }
uint32_t TsdSetMsprofReporterCallback(int32_t (*callback)(uint32_t, uint32_t, void *, uint32_t)) { return reporter = callback, 0; }
