// Export formats. Define plugin_start and plugin_encode.
#pragma once

#include "accelmon.h"

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef exports_sink_description_t description_t;

typedef struct {
    const types_device_t *device;
    const types_field_t *field;
    double time;
    double value;
    // A text field's value, and NULL for any other field.
    const wit_string_t *text;
} sample_t;

// Runs first in every instance.
bool plugin_start(description_t *description);

// Writes a batch of samples.
bool plugin_encode(const sample_t *samples, size_t count, FILE *output);

// Optional: write what opens and closes a file.
bool plugin_begin(FILE *output);
bool plugin_end(FILE *output);

#ifdef __cplusplus
}
#endif
