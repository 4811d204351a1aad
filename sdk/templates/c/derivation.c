// Adds a field: how full each device's memory is.
#include "derivation.h"

bool plugin_start(description_t *description) {
    description->about = about("0.1.0", "How full each device's memory is");
    APPEND(description->inputs, text("memory_used"));
    APPEND(description->inputs, text("memory_total"));
    APPEND(description->outputs, gauge("memory_fill", "ratio", "Share of device memory in use."));
    return true;
}

bool plugin_derive(const row_t *row, double *outputs) {
    double used = row->values[0], total = row->values[1];
    if (total > 0) outputs[0] = used / total;
    return true;
}
