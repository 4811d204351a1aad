// Fails a device that is hotter than a limit.
#include "diagnostic.h"

#include <math.h>

static double limit = 90;

bool plugin_start(description_t *description) {
    description->about = about("0.1.0", "The device is not too hot");
    return setting_number("limit", &limit);
}

bool plugin_run(const run_t *run, outcome_t *outcome) {
    double degrees;
    if (!smi_read(run->device, "temperature_edge", &degrees)) return false;
    // Some devices have only this sensor.
    if (isnan(degrees) && !smi_read(run->device, "temperature_junction", &degrees)) return false;
    if (isnan(degrees)) return conclude(outcome, SKIP, text("the device has no temperature sensor"));
    measured(outcome, "temperature", degrees, "celsius");
    return conclude(outcome, degrees > limit ? FAIL : PASS, text("%g C, limit %g C", degrees, limit));
}
