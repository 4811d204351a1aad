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
