// What the three kinds share.
#define _GNU_SOURCE
#include "accelmon.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static wit_string_t failure;
static wit_list_string_t known_keys;

// A plugin never exits, and may crash, so nothing would flush a buffer.
__attribute__((constructor)) static void print_at_once(void) {
    setvbuf(stdout, NULL, _IONBF, 0);
}

void *grown(void *memory, size_t bytes) {
    memory = realloc(memory, bytes);
    if (!memory && bytes) abort();
    return memory;
}

static wit_string_t formatted(const char *format, va_list arguments) {
    char *string;
    int length = vasprintf(&string, format, arguments);
    if (length < 0) abort();
    // The bindings take an empty string to own no memory.
    if (length == 0) free(string);
    return (wit_string_t){length ? (uint8_t *)string : NULL, length};
}

wit_string_t text(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    wit_string_t string = formatted(format, arguments);
    va_end(arguments);
    return string;
}

wit_string_t view(const char *string) {
    return (wit_string_t){(uint8_t *)string, strlen(string)};
}

bool fail(const char *format, ...) {
    wit_string_free(&failure);
    va_list arguments;
    va_start(arguments, format);
    failure = formatted(format, arguments);
    va_end(arguments);
    return false;
}

bool is_node(const types_device_t *device) {
    return device->index == NODE_INDEX;
}

types_about_t about(const char *version, const char *summary) {
    return (types_about_t){.version = text("%s", version), .summary = text("%s", summary)};
}

static wit_string_t *known(const char *key) {
    APPEND(known_keys, text("%s", key));
    return &known_keys.ptr[known_keys.len - 1];
}

bool setting_number(const char *key, double *value) {
    wit_option_f64_t set;
    if (!config_number(known(key), &set, &failure)) return false;
    if (set.is_some) *value = set.val;
    return true;
}

bool setting_text(const char *key, const char **value) {
    wit_option_string_t set;
    if (!config_text(known(key), &set, &failure)) return false;
    if (set.is_some) *value = strndup((const char *)set.val.ptr, set.val.len);
    wit_option_string_free(&set);
    return true;
}

bool setting_boolean(const char *key, bool *value) {
    wit_option_bool_t set;
    if (!config_boolean(known(key), &set, &failure)) return false;
    if (set.is_some) *value = set.val;
    return true;
}

static bool is_known(wit_string_t key) {
    for (size_t at = 0; at < known_keys.len; at++) {
        if (known_keys.ptr[at].len == key.len && memcmp(known_keys.ptr[at].ptr, key.ptr, key.len) == 0) return true;
    }
    return fail("[config]: unknown key %.*s", TEXT_ARGUMENTS(key));
}

bool smi_read(uint32_t device, const char *field, double *value) {
    static const char *const absences[] = {"unsupported", "permission", "suspended", "stale", "lost", "error"};
    wit_string_t name = view(field);
    smi_sample_t sample;
    smi_absence_t why;
    bool present = smi_latest(device, &name, &sample, &why);
    *value = present ? sample.value : NAN;
    return present || why == SMI_ABSENCE_UNSUPPORTED || fail("%s cannot be read (%s)", field, absences[why]);
}

bool finish_call(bool worked, wit_string_t *error) {
    if (worked) return true;
    *error = failure.len ? failure : text("it returned false without calling fail");
    failure = (wit_string_t){0};
    return false;
}

bool finish_start(bool worked, wit_string_t *config, wit_string_t *error) {
    wit_list_string_t keys;
    config_keys(&keys);
    for (size_t at = 0; worked && at < keys.len; at++) worked = is_known(keys.ptr[at]);
    wit_list_string_free(&keys);
    wit_string_free(config);
    return finish_call(worked, error);
}
