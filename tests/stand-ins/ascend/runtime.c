// A stand-in for libruntime.so, or with -DACL for libacl_rt.so. It records tasks, and runs them when a stream is
// synchronized. The CPU cannot touch its device addresses. It aborts when a task meets something that is destroyed.
//
// Files: corrupt (copies within or from the device flip a bit), pageable (host memory is not pinned), deaf (streams do
// not wait for events), sync (the status of synchronizing), hang, crash. It notes what it destroys in `calls`.
#include "steer.h"

#include <time.h>

#ifdef ACL
#define NAME(rt, acl) acl
enum { PERSISTENT = 4, FAST_LAUNCH = 1 };
#else
#define NAME(rt, acl) rt
enum { PERSISTENT = 1, FAST_LAUNCH = 0x200 };
#endif

enum { PARAMETER = 107000, NO_CONTEXT = 107002, STREAM_MODEL = 107005, UNSUPPORTED = 207000, NO_MEMORY = 207001 };
enum { INTERNAL = 507000, FULL = 507002, MODEL_FAILED = 507011, TIMED_OUT = 507046 };
enum { RECORD = 1, WAIT, ACTIVATE = 8, LABEL, GOTO = 11, COPY = 13, NOTIFY, AWAIT, RESET = 18, END, FILL = 100, EXECUTE };
enum { ROOM = 256, DEVICE_BYTES = 32 << 20 };
#define ON_DEVICE (1ull << 62)

typedef struct thing Thing;
struct task { int kind; Thing *other; char *to; const char *from; uint64_t bytes; };
struct thing {
    uint32_t id, flags, last_stream, tasks_made;
    int alive, is_set, is_head, is_active, is_ended, is_loaded, is_running, count, next;
    double time;
    Thing *model;
    struct task tasks[64];
};
struct block { char *address; uint64_t bytes; };
struct task_info {
    uint32_t kind, stream;
    union { uint32_t id; struct { void *to; uint64_t room; const void *from; uint64_t bytes; uint32_t kind, spare; } copy; } is;
};

static Thing things[ROOM];
static struct block blocks[4096];
static uint32_t made;
static uint64_t device_used;
static __thread int has_context;
static int (*on_task)(Thing *, struct task_info *);

#define REQUIRE(condition, status) if (!(condition)) return status
#define EACH(it) for (Thing *it = things; it < things + made; it++) if (it->alive)

static int on_device(const void *address) { return ((uintptr_t)address & ON_DEVICE) != 0; }
static char *real(const void *address) { return (char *)((uintptr_t)address & ~ON_DEVICE); }

static struct block *block_of(const char *address, uint64_t bytes) {
    for (struct block *it = blocks; it < blocks + 4096; it++)
        if (it->address && address >= it->address && address + bytes <= it->address + it->bytes) return it;
    return NULL;
}

static int is_pageable(const void *address) { return !on_device(address) && (!block_of(address, 1) || setting("pageable", 0, 0)); }

static void move(char *to, const char *from, uint64_t bytes) {
    memcpy(real(to), real(from), bytes);
    if (on_device(from) && setting("corrupt", 0, 0)) real(to)[bytes / 2] ^= 4;
}

static int run_stream(Thing *stream);

// Returns whether the task is done.
static int run_task(Thing *stream, struct task *task) {
    Thing *other = task->other;
    struct timespec now;
    if ((other && !other->alive) || (task->to && !block_of(task->to, task->bytes))) abort();
    switch (task->kind) {
    case COPY:
        if (!block_of(task->from, task->bytes)) abort();
        move(task->to, task->from, task->bytes);
        break;
    case FILL: memset(real(task->to), (int)(uintptr_t)task->from, task->bytes); break;
    case RECORD:
    case NOTIFY:
        clock_gettime(CLOCK_MONOTONIC, &now);
        other->is_set = 1, other->time = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
        break;
    case WAIT: return other->is_set || setting("deaf", 0, 0);
    case AWAIT: return other->is_set && !(other->is_set = 0);
    case RESET: other->is_set = 0; break;
    case ACTIVATE: other->is_active = 1; break;
    case END: stream->model->is_running = 2; break;
    case GOTO:
        for (int at = 0; at < stream->count; at++)
            if (stream->tasks[at].kind == LABEL && stream->tasks[at].other == other) stream->next = at;
        break;
    case EXECUTE:
        if (!other->is_running) EACH(it) if (it->model == other) it->next = 0, it->is_active = it->is_head;
        other->is_running = 1;
        for (int progress = 1; progress;) {
            progress = 0;
            EACH(it) if (it->model == other && it->is_active) progress |= run_stream(it);
        }
        return other->is_running == 2 && !(other->is_running = 0);
    }
    return 1;
}

// Returns whether it got any further.
static int run_stream(Thing *stream) {
    int progress = 0;
    while (stream->next < stream->count && run_task(stream, &stream->tasks[stream->next])) stream->next++, progress = 1;
    return progress;
}

static int enqueue(Thing *stream, struct task task) {
    REQUIRE(has_context, NO_CONTEXT);
    REQUIRE(stream && stream->alive, PARAMETER);
    REQUIRE(stream->count < 64, FULL);
    stream->tasks[stream->count++] = task;
    if (!stream->model) return 0;
    stream->model->tasks_made++, stream->model->last_stream = stream->id;
    struct task_info info = {.kind = (uint32_t)task.kind, .stream = stream->id, .is.copy = {task.to, task.bytes, task.from, task.bytes, 0, 0}};
    if (task.other) info.is.id = task.other->id;
    return on_task && task.kind < FILL ? on_task(stream->model, &info) : 0;
}

static int create(Thing **out, uint32_t flags) {
    REQUIRE(has_context, NO_CONTEXT);
    REQUIRE(made < ROOM, 207008);
    *out = &things[made++];
    **out = (Thing){.id = made, .flags = flags, .alive = 1};
    return 0;
}

static int destroy(Thing *it, const char *what) {
    REQUIRE(it->alive, PARAMETER);
    REQUIRE(!it->model, STREAM_MODEL);
    EACH(stream) REQUIRE(stream->model != it, STREAM_MODEL);
    note(what);
    return it->alive = 0;
}

static int allocate(void **out, uint64_t bytes, uintptr_t mark) {
    REQUIRE(has_context, NO_CONTEXT);
    REQUIRE(bytes && (!mark || device_used + bytes <= DEVICE_BYTES), NO_MEMORY);
    struct block *block = blocks;
    while (block->address) block++;
    *block = (struct block){(char *)((uintptr_t)memset(malloc(bytes), 0xee, bytes) | mark), bytes};
    device_used += mark ? bytes : 0;
    return *out = block->address, 0;
}

static int release(void *address, int is_device) {
    struct block *block = block_of(address, 1);
    REQUIRE(block && block->address == address && on_device(address) == is_device, PARAMETER);
    device_used -= is_device ? block->bytes : 0;
    free(real(address));
    note("free");
    return block->address = NULL, 0;
}

static int check_copy(void *to, uint64_t room, const void *from, uint64_t bytes, int kind) {
    REQUIRE(has_context, NO_CONTEXT);
    return to && from && bytes && bytes <= room && kind == on_device(to) + 2 * on_device(from) ? 0 : PARAMETER;
}

int NAME(rtSetDevice, aclrtSetDevice)(int device) {
    REQUIRE(device >= 0 && !getenv("ASCEND_RT_VISIBLE_DEVICES"), 107001);
    note(device ? "set another device" : "set device 0");
    return has_context = 1, 0;
}
int NAME(rtDeviceReset, aclrtResetDevice)(int device) { return note("reset"), has_context = 0, device < 0; }
int NAME(rtMemGetInfoEx, aclrtGetMemInfo)(int kind, size_t *left, size_t *all) {
    return *all = kind == 1 ? DEVICE_BYTES : 0, *left = *all ? *all - device_used : 0, 0;
}
int NAME(rtFree, aclrtFree)(void *address) { return release(address, 1); }
int NAME(rtFreeHost, aclrtFreeHost)(void *address) { return release(address, 0); }

int NAME(rtMemcpy, aclrtMemcpy)(void *to, uint64_t room, const void *from, uint64_t bytes, int kind) {
    REQUIRE(!check_copy(to, room, from, bytes, kind), check_copy(to, room, from, bytes, kind));
    if (to != from) move(to, from, bytes);
    return 0;
}
int NAME(rtMemcpyAsync, aclrtMemcpyAsync)(void *to, uint64_t room, const void *from, uint64_t bytes, int kind, Thing *on) {
    REQUIRE(!check_copy(to, room, from, bytes, kind), check_copy(to, room, from, bytes, kind));
    REQUIRE(kind, UNSUPPORTED);
    if (to == from || is_pageable(to) || is_pageable(from)) return NAME(rtMemcpy, aclrtMemcpy)(to, room, from, bytes, kind);
    return enqueue(on, (struct task){COPY, NULL, to, from, bytes});
}
int NAME(rtMemset, aclrtMemset)(void *to, uint64_t room, uint32_t value, uint64_t bytes) {
    REQUIRE(to && bytes <= room, PARAMETER);
    return memset(real(to), (int)value, bytes), 0;
}
int NAME(rtMemsetAsync, aclrtMemsetAsync)(void *to, uint64_t room, uint32_t value, uint64_t bytes, Thing *on) {
    if (!on_device(to) || bytes > room) return NAME(rtMemset, aclrtMemset)(to, room, value, bytes);
    return enqueue(on, (struct task){FILL, NULL, to, (char *)(uintptr_t)value, bytes});
}

int NAME(rtStreamCreateWithFlags, aclrtCreateStreamWithConfig)(Thing **out, int priority, uint32_t flags) {
    return priority ? PARAMETER : create(out, flags);
}
int NAME(rtStreamSynchronizeWithTimeout, aclrtSynchronizeStreamWithTimeout)(Thing *stream, int millis) {
    REQUIRE(has_context, NO_CONTEXT);
    REQUIRE(millis > 0 || millis == -1, PARAMETER);
    REQUIRE(!(stream->flags & PERSISTENT), 0);
    hang_if("hang", 0);
    if (setting("crash", 0, 0)) abort();
    REQUIRE(!setting("sync", 0, 0), (int)setting("sync", 0, 0));
    for (int progress = 1; progress;) {
        progress = 0;
        EACH(it) if (!(it->flags & PERSISTENT)) progress |= run_stream(it);
    }
    REQUIRE(stream->next == stream->count, TIMED_OUT);
    return stream->next = stream->count = 0;
}
int NAME(rtEventElapsedTime, aclrtEventElapsedTime)(float *millis, Thing *start, Thing *end) {
    REQUIRE(start->time > 0 && end->time > 0, 107006);
    return *millis = (float)(end->time - start->time), *millis < 0 ? 107007 : 0;
}

#define DESTROYS(name, what) int name(Thing *it) { return destroy(it, what); }
DESTROYS(NAME(rtModelDestroy, aclmdlRIDestroy), "model")
DESTROYS(NAME(rtStreamDestroy, aclrtDestroyStream), "stream")
DESTROYS(NAME(rtEventDestroy, aclrtDestroyEvent), "event")
DESTROYS(NAME(rtNotifyDestroy, aclrtDestroyNotify), "notify")
DESTROYS(NAME(rtLabelDestroy, aclrtDestroyLabel), "label")
#define SIGNALS(name, which) int name(Thing *it, Thing *on) { return enqueue(on, (struct task){.kind = which, .other = it}); }
SIGNALS(NAME(rtEventRecord, aclrtRecordEvent), RECORD)
SIGNALS(NAME(rtEventReset, aclrtResetEvent), RESET)
SIGNALS(NAME(rtNotifyRecord, aclrtRecordNotify), NOTIFY)
SIGNALS(NAME(rtNotifyWait, aclrtWaitAndResetNotify), AWAIT)
SIGNALS(NAME(rtLabelSet, aclrtSetLabel), LABEL)
SIGNALS(NAME(rtStreamActive, aclrtActiveStream), ACTIVATE)
int NAME(rtStreamWaitEvent, aclrtStreamWaitEvent)(Thing *on, Thing *it) { return enqueue(on, (struct task){.kind = WAIT, .other = it}); }
int NAME(rtEventCreate, aclrtCreateEvent)(Thing **out) { return create(out, 0); }
int NAME(rtLabelCreate, aclrtCreateLabel)(Thing **out) { return create(out, 0); }
int NAME(rtStreamCreate, aclrtCreateStream)(Thing **out) { return create(out, 0); }
int NAME(rtModelCreate, aclmdlRIBuildBegin)(Thing **out, uint32_t flags) { return flags ? PARAMETER : create(out, 0); }
int NAME(rtModelGetId, aclmdlRIGetId)(Thing *model, uint32_t *id) { return *id = model->id, 0; }

int NAME(rtModelBindStream, aclmdlRIBindStream)(Thing *model, Thing *stream, uint32_t flag) {
    REQUIRE(!stream->model, STREAM_MODEL);
    REQUIRE(!(stream->flags & FAST_LAUNCH), UNSUPPORTED);
    REQUIRE(stream->flags & PERSISTENT && (flag == 0 || flag == 0x7fffffff), PARAMETER);
    return stream->model = model, stream->is_head = !flag, 0;
}
int NAME(rtModelUnbindStream, aclmdlRIUnbindStream)(Thing *model, Thing *stream) {
    REQUIRE(stream->model == model, STREAM_MODEL);
    return note("unbind"), stream->model = NULL, 0;
}
int NAME(rtEndGraph, aclmdlRIEndTask)(Thing *model, Thing *stream) {
    REQUIRE(stream->model == model, INTERNAL);
    return model->is_ended = 1, enqueue(stream, (struct task){.kind = END, .other = model});
}
int NAME(rtModelLoadComplete, aclmdlRIBuildEnd)(Thing *model) {
    EACH(it) if (it->model == model) return (model->is_loaded = model->is_ended) ? 0 : MODEL_FAILED;
    return STREAM_MODEL;
}
int NAME(rtModelExecute, aclmdlRIExecuteAsync)(Thing *model, Thing *on) {
    REQUIRE(!on->model, PARAMETER);
    REQUIRE(model->is_loaded, MODEL_FAILED);
    int status = enqueue(on, (struct task){.kind = EXECUTE, .other = model});
    // A stream that forbids the default runs a model at once.
    if (on->flags & 0x10) run_stream(on);
    return status;
}
int NAME(rtModelAbort, aclmdlRIAbort)(Thing *model) { return note("abort"), model->is_running = 0; }

#ifdef ACL
int aclInit(const char *config) { return config != NULL; }
int aclFinalize(void) { return 0; }
int aclrtMalloc(void **out, size_t bytes, int policy) { return policy ? PARAMETER : allocate(out, bytes, ON_DEVICE); }
int aclrtMallocHost(void **out, size_t bytes) { return allocate(out, bytes, 0); }
int aclrtCreateNotify(Thing **out, uint64_t flags) { return flags ? PARAMETER : create(out, 0); }
#else
int rtMalloc(void **out, uint64_t bytes, uint32_t type, uint16_t module) {
    return type || module != 33 ? PARAMETER : allocate(out, bytes, ON_DEVICE);
}
int rtMallocHost(void **out, uint64_t bytes, uint16_t module) { return module != 33 ? PARAMETER : allocate(out, bytes, 0); }
int rtNotifyCreate(int device, Thing **out) { return device < 0 ? PARAMETER : create(out, 0); }
SIGNALS(rtLabelGoto, GOTO)
int rtEndGraphEx(Thing *model, Thing *stream, uint32_t flags) { return flags > 2 ? PARAMETER : rtEndGraph(model, stream); }
int rtModelExecutorSet(Thing *model, uint8_t executor) { return model && (executor == 1 || executor == 2) ? 0 : PARAMETER; }
int rtModelBindQueue(Thing *model, uint32_t queue, int direction) { return model && queue && direction <= 1 ? 0 : PARAMETER; }
int rtSetTaskGenCallback(int (*callback)(Thing *, struct task_info *)) { return on_task = callback, 0; }
int rtModelGetTaskId(Thing *model, uint32_t *task, uint32_t *stream) {
    REQUIRE(task && stream, PARAMETER);
    return *task = model->tasks_made, *stream = model->last_stream, 0;
}
#endif
