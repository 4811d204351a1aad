// Stands in for rocprofiler-sdk, the HSA runtime and, when preloaded, KFD's profiler lock. A call out of order aborts.
// Files in the working folder steer it: `hang`, `crash`, `fail`, `old-driver`, `denied` and `held-GPU_ID`.
#define _GNU_SOURCE
#include "abi.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { FIRST_GPU_ID = 1000, GPUS = 2, INSTANCES = 2, STATUS_ERROR = 1 };

// Each instance gives the value, or for a rate that much in each second. The second GPU gives half.
static const struct { const char *name; double value; int is_rate; } COUNTERS[] = {
    {"OccupancyPercent", 20, 0}, {"MfmaUtil", 0.0 / 0.0, 0}, {"RDC_OPS_16_PER_SIMDCYCLE", 64, 0}, {"FETCH_SIZE", 1e6, 1},
    {"TCC_HIT_sum", 3e6, 1}, {"TCC_MISS_sum", 1e6, 1}, {"GRBM_COUNT", 1e9, 1}, {"CPC_CANE_BUSY", 5e3, 1},
};
enum { COUNTER_COUNT = sizeof COUNTERS / sizeof *COUNTERS };

static const unsigned GPU_IDS[GPUS] = {FIRST_GPU_ID, FIRST_GPU_ID + 1};
static int locked[GPUS], initializing, hsa_is_up, contexts_made;
static struct { int gpu; rocprofiler_device_counting_service_cb_t choose; void *data; uint64_t counters; double since; } contexts[GPUS];

static int is_set(const char *file) { return access(file, F_OK) == 0; }

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

struct profiler_arguments { uint32_t operation; union { uint64_t pc_sample[4]; struct { uint32_t gpu_id, lock, enable; }; }; };

int ioctl(int file, unsigned long request, ...) {
    va_list more;
    va_start(more, request);
    struct profiler_arguments *arguments = va_arg(more, void *);
    va_end(more);
    if (request != _IOWR('K', 0x28, struct profiler_arguments) || is_set("old-driver")) return syscall(SYS_ioctl, file, request, arguments);
    if (arguments->operation == 2) return 0;
    assert(arguments->operation == 0 && arguments->lock == 1 && arguments->enable == 1);
    char held[32];
    snprintf(held, sizeof held, "held-%u", arguments->gpu_id);
    errno = is_set("denied") ? EPERM : is_set(held) ? EBUSY : 0;
    if (errno) return -1;
    assert(arguments->gpu_id - FIRST_GPU_ID < GPUS);
    locked[arguments->gpu_id - FIRST_GPU_ID] = 1;
    return 0;
}

rocprofiler_status_t rocprofiler_force_configure(rocprofiler_configure_func_t configure) {
    FILE *starts = fopen("starts", "a");
    fprintf(starts, "%d\n", getpid());
    fclose(starts);
    assert(!hsa_is_up);
    rocprofiler_client_id_t client = {.size = sizeof client};
    rocprofiler_tool_configure_result_t *tool = configure(10000, "1.0.0", 0, &client);
    assert(tool->size == sizeof *tool);
    initializing = 1;
    assert(tool->initialize(NULL, tool->tool_data) == 0);
    return initializing = 0;
}

int hsa_init(void) {
    while (is_set("hang")) usleep(10000);
    if (is_set("crash")) abort();
    hsa_is_up = 1;
    return 0;
}

rocprofiler_status_t rocprofiler_query_available_agents(rocprofiler_agent_version_t version,
        rocprofiler_query_available_agents_cb_t callback, size_t size, void *data) {
    assert(version == ROCPROFILER_AGENT_INFO_VERSION_0 && size <= sizeof(rocprofiler_agent_t));
    // In another order than the daemon's, and behind a CPU.
    rocprofiler_agent_t cpu = {.id = {9}, .type = ROCPROFILER_AGENT_TYPE_CPU, .gpu_id = GPU_IDS[0]};
    rocprofiler_agent_t first = {.id = {0}, .type = ROCPROFILER_AGENT_TYPE_GPU, .gpu_id = GPU_IDS[0]};
    rocprofiler_agent_t second = {.id = {1}, .type = ROCPROFILER_AGENT_TYPE_GPU, .gpu_id = GPU_IDS[1]};
    return callback(version, (const void *[]){&cpu, &second, &first}, 3, data);
}

rocprofiler_status_t rocprofiler_create_context(rocprofiler_context_id_t *context) {
    assert(initializing && context->handle == 0 && contexts_made < GPUS);
    context->handle = contexts_made++;
    return 0;
}

rocprofiler_status_t rocprofiler_configure_device_counting_service(rocprofiler_context_id_t context, rocprofiler_buffer_id_t buffer,
        rocprofiler_agent_id_t agent, rocprofiler_device_counting_service_cb_t choose, void *data) {
    assert(initializing && buffer.handle == 0 && agent.handle < GPUS && locked[agent.handle]);
    contexts[context.handle].gpu = agent.handle;
    contexts[context.handle].choose = choose;
    contexts[context.handle].data = data;
    return 0;
}

rocprofiler_status_t rocprofiler_iterate_agent_supported_counters(rocprofiler_agent_id_t agent,
        rocprofiler_available_counters_cb_t callback, void *data) {
    rocprofiler_counter_id_t ids[COUNTER_COUNT];
    for (int at = 0; at < COUNTER_COUNT; at++) ids[at].handle = at;
    return callback(agent, ids, COUNTER_COUNT, data);
}

rocprofiler_status_t rocprofiler_query_counter_info(rocprofiler_counter_id_t id, rocprofiler_counter_info_version_id_t version, void *info) {
    assert(version == ROCPROFILER_COUNTER_INFO_VERSION_0);
    *(rocprofiler_counter_info_v0_t *)info = (rocprofiler_counter_info_v0_t){.id = id, .name = COUNTERS[id.handle].name};
    return 0;
}

rocprofiler_status_t rocprofiler_create_counter_config(rocprofiler_agent_id_t agent, rocprofiler_counter_id_t *ids, size_t count,
        rocprofiler_counter_config_id_t *config) {
    assert(agent.handle < GPUS && config->handle == 0 && count > 0);
    while (count--) config->handle |= 1u << ids[count].handle;
    return 0;
}

static rocprofiler_status_t set_config(rocprofiler_context_id_t context, rocprofiler_counter_config_id_t config) {
    contexts[context.handle].counters = config.handle;
    return 0;
}

rocprofiler_status_t rocprofiler_start_context(rocprofiler_context_id_t id) {
    assert(hsa_is_up && !contexts[id.handle].counters);
    contexts[id.handle].choose(id, (rocprofiler_agent_id_t){contexts[id.handle].gpu}, set_config, contexts[id.handle].data);
    contexts[id.handle].since = now();
    return is_set("fail") ? STATUS_ERROR : 0;
}

rocprofiler_status_t rocprofiler_sample_device_counting_service(rocprofiler_context_id_t id, rocprofiler_user_data_t data,
        rocprofiler_counter_flag_t flags, rocprofiler_counter_record_t *records, size_t *count) {
    (void)data;
    assert(contexts[id.handle].counters && flags == ROCPROFILER_COUNTER_FLAG_NONE && *count >= INSTANCES * COUNTER_COUNT);
    double seconds = now() - contexts[id.handle].since;
    *count = 0;
    for (int at = 0; at < INSTANCES * COUNTER_COUNT; at++) {
        int counter = at % COUNTER_COUNT;
        double value = COUNTERS[counter].value * (COUNTERS[counter].is_rate ? seconds : 1) / (1 + contexts[id.handle].gpu);
        if (contexts[id.handle].counters >> counter & 1) records[(*count)++] = (rocprofiler_counter_record_t){.id = at, .counter_value = value};
    }
    return 0;
}

rocprofiler_status_t rocprofiler_query_record_counter_id(rocprofiler_counter_instance_id_t instance, rocprofiler_counter_id_t *counter) {
    counter->handle = instance % COUNTER_COUNT;
    return 0;
}

rocprofiler_status_t rocprofiler_stop_context(rocprofiler_context_id_t id) {
    assert(contexts[id.handle].counters);
    return contexts[id.handle].counters = 0;
}
