// Turns the host's calls into those of diagnostic.h.
#include "diagnostic.h"

bool conclude(outcome_t *outcome, verdict_t verdict, wit_string_t reason) {
    outcome->verdict = verdict;
    outcome->reason = reason;
    return true;
}

void measured(outcome_t *outcome, const char *name, double value, const char *unit) {
    APPEND(outcome->measurements, (exports_diagnostic_measurement_t){text("%s", name), value, text("%s", unit)});
}

bool judge_device(uint32_t device, const outcome_t *outcome, bool lasting) {
    // The two kinds of verdict have the same cases in the same order.
    health_device_outcome_t judged = {outcome->verdict, outcome->reason, outcome->action, {0}, lasting};
    for (size_t at = 0; at < outcome->measurements.len; at++) {
        const exports_diagnostic_measurement_t *taken = &outcome->measurements.ptr[at];
        APPEND(judged.measurements, (health_device_measurement_t){taken->name, taken->value, taken->unit});
    }
    wit_string_t error;
    return health_judge_device(device, &judged, &error) || fail("%.*s", TEXT_ARGUMENTS(error));
}

bool exports_diagnostic_start(wit_string_t *config, description_t *description, wit_string_t *error) {
    *description = (description_t){.scope = EXPORTS_DIAGNOSTIC_SCOPE_DEVICE, .level = 1};
    return finish_start(plugin_start(description), config, error);
}

// The instance lasts for one run or one scheduled round, so nothing needs freeing.
bool exports_diagnostic_run(wit_list_u32_t *devices, uint8_t level, outcome_t *outcome, wit_string_t *error) {
    run_t run = {devices->len ? devices->ptr[0] : UINT32_MAX, *devices, level};
    *outcome = (outcome_t){.verdict = EXPORTS_DIAGNOSTIC_VERDICT_ERROR, .reason = text("it gave no verdict")};
    return finish_call(plugin_run(&run, outcome), error);
}
