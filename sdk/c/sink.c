// Turns the host's calls into those of sink.h.
#include "sink.h"

#include <stdlib.h>

static exports_sink_layout_t layout;

__attribute__((weak)) bool plugin_begin(FILE *output __attribute__((unused))) {
    return true;
}

__attribute__((weak)) bool plugin_end(FILE *output __attribute__((unused))) {
    return true;
}

static FILE *open_output(wit_list_u8_t *bytes) {
    FILE *output = open_memstream((char **)&bytes->ptr, &bytes->len);
    if (!output) abort();
    return output;
}

static bool finish_output(bool worked, FILE *output, wit_list_u8_t *bytes, wit_string_t *error) {
    bool whole = !ferror(output);
    if (fclose(output) != 0 || !whole) worked = fail("its output does not fit in memory");
    // The bindings take an empty list to own no memory.
    if (!worked || bytes->len == 0) free(bytes->ptr);
    return finish_call(worked, error);
}

bool exports_sink_start(wit_string_t *config, description_t *description, wit_string_t *error) {
    *description = (description_t){0};
    return finish_start(plugin_start(description), config, error);
}

bool exports_sink_begin(wit_list_u8_t *bytes, wit_string_t *error) {
    FILE *output = open_output(bytes);
    return finish_output(plugin_begin(output), output, bytes, error);
}

bool exports_sink_encode(exports_sink_batch_t *batch, wit_list_u8_t *bytes, wit_string_t *error) {
    if (batch->layout.is_some) {
        exports_sink_layout_free(&layout);
        layout = batch->layout.val;
        batch->layout.is_some = false;
    }
    sample_t *samples = grown(NULL, batch->values.len * sizeof *samples);
    for (size_t row = 0; row < batch->values.len; row++) {
        const types_field_t *field = &layout.fields.ptr[batch->fields.ptr[row]];
        double value = batch->values.ptr[row];
        const wit_string_t *words = field->kind == TYPES_FIELD_KIND_TEXT ? &batch->texts.ptr[(size_t)value] : NULL;
        samples[row] = (sample_t){&layout.devices.ptr[batch->devices.ptr[row]], field, batch->times.ptr[row], value, words};
    }
    FILE *output = open_output(bytes);
    bool worked = plugin_encode(samples, batch->values.len, output);
    free(samples);
    exports_sink_batch_free(batch);
    return finish_output(worked, output, bytes, error);
}

bool exports_sink_end(wit_list_u8_t *bytes, wit_string_t *error) {
    FILE *output = open_output(bytes);
    return finish_output(plugin_end(output), output, bytes, error);
}
