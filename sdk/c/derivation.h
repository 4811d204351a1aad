// Fields computed from other fields. Define plugin_start, and plugin_derive or plugin_derive_node or both.
#pragma once

#include "accelmon.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef exports_derivation_description_t description_t;

typedef struct {
    uint32_t device;
    // In the order that the inputs were declared, with NaN for those that are absent.
    const double *values;
    const double *times;
    // Every device's inputs, for comparing this one with its peers.
    const exports_derivation_frame_t *frame;
} row_t;

// Runs first in every instance.
bool plugin_start(description_t *description);

// Sets the declared outputs for one device. They start as NaN, which stands for no value.
bool plugin_derive(const row_t *row, double *outputs);

// Call in plugin_start for each field that belongs to the node, and to no device. It frees the field.
void declare_node_field(types_field_t field);

// Sets the node's fields in the order that they were declared. It runs once for each frame, before the rows.
bool plugin_derive_node(const exports_derivation_frame_t *frame, double *outputs);

types_field_t gauge(const char *name, const char *unit, const char *help);

#ifdef __cplusplus
}
#endif
