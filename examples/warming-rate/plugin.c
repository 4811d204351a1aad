// Adds a field: how fast each device heats up. A stopped pump or fan shows here before any limit is reached.
#include "derivation.h"

#include <math.h>

static const char *sensor = "temperature_junction";
static double window_seconds = 30;

bool plugin_start(description_t *description) {
    if (!setting_text("sensor", &sensor) || !setting_number("window_seconds", &window_seconds)) return false;
    if (window_seconds <= 0) return fail("[config]: window_seconds must be more than zero");
    description->about = about("0.1.0", "How fast each device heats up");
    APPEND(description->inputs, text("%s", sensor));
    APPEND(description->outputs, gauge("warming_rate", "celsius_per_second", "Trend of the recent temperature."));
    return true;
}

// A least-squares fit, since sensors step by whole degrees. Times count from the first, to keep their precision.
static double slope(const smi_series_t *series) {
    double count = series->times.len, sum_t = 0, sum_v = 0, sum_tt = 0, sum_tv = 0;
    if (count < 2) return NAN;
    for (size_t at = 0; at < series->times.len; at++) {
        double t = series->times.ptr[at] - series->times.ptr[0], v = series->values.ptr[at];
        sum_t += t;
        sum_v += v;
        sum_tt += t * t;
        sum_tv += t * v;
    }
    return (count * sum_tv - sum_t * sum_v) / (count * sum_tt - sum_t * sum_t);
}

bool plugin_derive(const row_t *row, double *outputs) {
    // A device that has stopped answering still has a history.
    if (isnan(row->values[0])) return true;
    wit_string_t field = view(sensor);
    smi_series_t recent;
    smi_history(row->device, &field, window_seconds, &recent);
    outputs[0] = slope(&recent);
    smi_series_free(&recent);
    return true;
}
