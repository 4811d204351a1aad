// Adds a field: how full each device's memory is.
#include "derivation.h"

#include "accelmon.hpp"

bool plugin_start(description_t *description) {
    description->about = about("0.1.0", "How full each device's memory is");
    for (std::string_view input : {"memory_used", "memory_total"}) APPEND(description->inputs, accelmon::owned(input));
    APPEND(description->outputs, gauge("memory_fill", "ratio", "Share of device memory in use."));
    return true;
}

bool plugin_derive(const row_t *row, double *outputs) {
    const double used = row->values[0];
    const double total = row->values[1];
    if (total > 0) outputs[0] = used / total;
    return true;
}
