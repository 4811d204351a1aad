// Fails a device that is hotter than a limit.
#include "diagnostic.h"

#include "accelmon.hpp"

#include <cmath>
#include <initializer_list>

static double limit = 90;

bool plugin_start(description_t *description) {
    description->about = about("0.1.0", "The device is not too hot");
    return setting_number("limit", &limit);
}

bool plugin_run(const run_t *run, outcome_t *outcome) {
    // Some devices have only the second sensor.
    for (const char *sensor : {"temperature_edge", "temperature_junction"}) {
        double degrees;
        if (!smi_read(run->device, sensor, &degrees)) return false;
        if (std::isnan(degrees)) continue;
        measured(outcome, "temperature", degrees, "celsius");
        return conclude(outcome, degrees > limit ? FAIL : PASS, text("%g C, limit %g C", degrees, limit));
    }
    return conclude(outcome, SKIP, text("the device has no temperature sensor"));
}
