// What the stand-in uses of rocprofiler-sdk 1.0. With REAL_HEADERS, AMD's own declarations take its place.
#ifdef REAL_HEADERS
#include <rocprofiler-sdk/agent.h>
#include <rocprofiler-sdk/context.h>
#include <rocprofiler-sdk/counter_config.h>
#include <rocprofiler-sdk/counters.h>
#include <rocprofiler-sdk/device_counting_service.h>
#include <rocprofiler-sdk/registration.h>
#else
#include <stddef.h>
#include <stdint.h>

typedef struct { uint64_t handle; } rocprofiler_agent_id_t, rocprofiler_buffer_id_t, rocprofiler_context_id_t,
    rocprofiler_counter_config_id_t, rocprofiler_counter_id_t, rocprofiler_user_data_t;
typedef uint64_t rocprofiler_counter_instance_id_t;
typedef int rocprofiler_status_t, rocprofiler_agent_version_t, rocprofiler_counter_info_version_id_t, rocprofiler_counter_flag_t;
enum { ROCPROFILER_AGENT_TYPE_CPU = 1, ROCPROFILER_AGENT_TYPE_GPU = 2 };
enum { ROCPROFILER_AGENT_INFO_VERSION_0 = 1, ROCPROFILER_COUNTER_INFO_VERSION_0 = 1, ROCPROFILER_COUNTER_FLAG_NONE = 0 };

typedef struct { uint64_t size; rocprofiler_agent_id_t id; int type; char between[172]; uint64_t gpu_id; char rest[112]; } rocprofiler_agent_t;
typedef struct { rocprofiler_counter_id_t id; const char *name, *texts[3]; uint8_t flags; } rocprofiler_counter_info_v0_t;
typedef struct { uint64_t id; double counter_value; uint64_t origin[3]; } rocprofiler_counter_record_t;
typedef struct { size_t size; const char *name; uint32_t handle; } rocprofiler_client_id_t;
typedef struct { size_t size; int (*initialize)(void *, void *); void *finalize, *tool_data; } rocprofiler_tool_configure_result_t;

typedef rocprofiler_tool_configure_result_t *(*rocprofiler_configure_func_t)(uint32_t, const char *, uint32_t, rocprofiler_client_id_t *);
typedef int (*rocprofiler_query_available_agents_cb_t)(int, const void **, size_t, void *);
typedef int (*rocprofiler_available_counters_cb_t)(rocprofiler_agent_id_t, rocprofiler_counter_id_t *, size_t, void *);
typedef void (*rocprofiler_device_counting_service_cb_t)(rocprofiler_context_id_t, rocprofiler_agent_id_t,
    int (*)(rocprofiler_context_id_t, rocprofiler_counter_config_id_t), void *);
#endif
