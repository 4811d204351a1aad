// Checks that give a verdict. Define plugin_start and plugin_run.
#pragma once

#include "accelmon.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef exports_diagnostic_description_t description_t;
typedef exports_diagnostic_outcome_t outcome_t;

typedef enum {
    PASS = EXPORTS_DIAGNOSTIC_VERDICT_PASS,
    WARN = EXPORTS_DIAGNOSTIC_VERDICT_WARN,
    FAIL = EXPORTS_DIAGNOSTIC_VERDICT_FAIL,
    SKIP = EXPORTS_DIAGNOSTIC_VERDICT_SKIP,
} verdict_t;

typedef struct {
    // The one device of a run with device scope.
    uint32_t device;
    wit_list_u32_t devices;
    uint8_t level;
} run_t;

// Runs first in every instance. The description starts as a level 1 check of each device.
bool plugin_start(description_t *description);

// A failure counts as the verdict `error`.
bool plugin_run(const run_t *run, outcome_t *outcome);

// Sets the verdict and its reason, and returns true.
bool conclude(outcome_t *outcome, verdict_t verdict, wit_string_t reason);

void measured(outcome_t *outcome, const char *name, double value, const char *unit);

// With node scope, gives one of the run's devices a verdict of its own. Start from an outcome of all zeros, and fill it
// with conclude and measured. `lasting` is as health_mark_lasting.
bool judge_device(uint32_t device, const outcome_t *outcome, bool lasting);

#ifdef __cplusplus
}
#endif
