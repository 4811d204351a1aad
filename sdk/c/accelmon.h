// What the three kinds share. wit.h has the whole of the host's API, such as smi_limits and state_set.
//
// A function that returns bool has failed if it returns false. Return false in turn, and the host gets the cause.
#pragma once

#include "wit.h"

#ifdef __cplusplus
extern "C" {
#endif

#define FORMATTED(position) __attribute__((format(printf, position, position + 1)))

// For printing a wit_string_t, which has no terminating zero, with "%.*s".
#define TEXT_ARGUMENTS(text) (int)(text).len, (const char *)(text).ptr

// Adds an item to any of the list types in wit.h.
#define APPEND(list, ...)                                                                           \
    ((list).ptr = (__typeof__((list).ptr))grown((list).ptr, ((list).len + 1) * sizeof *(list).ptr), \
     (list).ptr[(list).len++] = (__VA_ARGS__))

// The index that stands for the node itself, which can have fields of its own.
#define NODE_INDEX 4294967295u

// Whether this entry of a sink's layout is the node, and not a device.
bool is_node(const types_device_t *device);

// realloc that ends the instance when there is no more memory.
void *grown(void *memory, size_t bytes);

// A string on the heap. The host frees those that are handed to it.
wit_string_t text(const char *format, ...) FORMATTED(1);

// A view of a string, to pass to the host's functions.
wit_string_t view(const char *string);

// Sets the cause of a failure, and returns false.
bool fail(const char *format, ...) FORMATTED(1);

types_about_t about(const char *version, const char *summary);

// Each leaves the value as it is if [config] lacks the key. A key that plugin_start never asks for is refused.
bool setting_number(const char *key, double *value);
bool setting_text(const char *key, const char **value);
bool setting_boolean(const char *key, bool *value);

// The current value, or NaN if the device has no such reading. Any other absence is a failure.
bool smi_read(uint32_t device, const char *field, double *value);

// For the SDK's own exports: each passes on how a call went, and hands over the cause if it failed.
bool finish_call(bool worked, wit_string_t *error);
bool finish_start(bool worked, wit_string_t *config, wit_string_t *error);

#ifdef __cplusplus
}
#endif
