// Turns the host's calls into those of derivation.h.
#include "derivation.h"

#include <math.h>

// The host refuses a plugin with more inputs or outputs.
enum { MAX_FIELDS = 256 };

static size_t output_count;
static wit_list_f64_t node_values;

__attribute__((weak)) bool plugin_derive(const row_t *row __attribute__((unused)),
                                         double *outputs __attribute__((unused))) {
    return output_count == 0 || fail("it declares outputs, and does not define plugin_derive");
}

__attribute__((weak)) bool plugin_derive_node(const exports_derivation_frame_t *frame __attribute__((unused)),
                                              double *outputs __attribute__((unused))) {
    return fail("it declares fields of the node, and does not define plugin_derive_node");
}

void declare_node_field(types_field_t field) {
    node_fields_declare(&field);
    types_field_free(&field);
    APPEND(node_values, NAN);
}

types_field_t gauge(const char *name, const char *unit, const char *help) {
    return (types_field_t){
        .name = text("%s", name),
        .family = text("%s", name),
        .unit = text("%s", unit),
        .kind = TYPES_FIELD_KIND_GAUGE,
        .help = text("%s", help),
    };
}

bool exports_derivation_start(wit_string_t *config, description_t *description, wit_string_t *error) {
    *description = (description_t){0};
    bool worked = plugin_start(description);
    output_count = description->outputs.len;
    return finish_start(worked, config, error);
}

static bool derive_node(const exports_derivation_frame_t *frame) {
    if (node_values.len == 0) return true;
    for (size_t output = 0; output < node_values.len; output++) node_values.ptr[output] = NAN;
    if (!plugin_derive_node(frame, node_values.ptr)) return false;
    node_fields_set(&node_values);
    return true;
}

static bool derive_row(const exports_derivation_frame_t *frame, size_t position, wit_list_list_f64_t *columns) {
    double values[MAX_FIELDS], times[MAX_FIELDS], outputs[MAX_FIELDS];
    for (size_t input = 0; input < frame->inputs.len; input++) {
        values[input] = frame->inputs.ptr[input].values.ptr[position];
        times[input] = frame->inputs.ptr[input].times.ptr[position];
    }
    for (size_t output = 0; output < output_count; output++) outputs[output] = NAN;
    if (!plugin_derive(&(row_t){frame->devices.ptr[position], values, times, frame}, outputs)) return false;
    for (size_t output = 0; output < output_count; output++) APPEND(columns->ptr[output], outputs[output]);
    return true;
}

bool exports_derivation_derive(exports_derivation_frame_t *frame, wit_list_list_f64_t *columns, wit_string_t *error) {
    *columns = (wit_list_list_f64_t){0};
    while (columns->len < output_count) APPEND(*columns, (wit_list_f64_t){0});
    bool worked = derive_node(frame);
    for (size_t row = 0; worked && row < frame->devices.len; row++) worked = derive_row(frame, row, columns);
    if (!worked) wit_list_list_f64_free(columns);
    exports_derivation_frame_free(frame);
    return finish_call(worked, error);
}
