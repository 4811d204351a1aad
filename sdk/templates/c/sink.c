// Encodes each sample as a line of JSON. The node's own samples have a device of null.
#include "sink.h"

bool plugin_start(description_t *description) {
    description->about = about("0.1.0", "A line of JSON for each sample");
    description->content_type = text("application/x-ndjson");
    delivery_node_samples();
    return true;
}

static void write_json_string(const wit_string_t *string, FILE *output) {
    fputc('"', output);
    for (size_t at = 0; at < string->len; at++) {
        uint8_t byte = string->ptr[at];
        if (byte < ' ' || byte == '"' || byte == '\\') fprintf(output, "\\u%04x", byte);
        else fputc(byte, output);
    }
    fputc('"', output);
}

bool plugin_encode(const sample_t *samples, size_t count, FILE *output) {
    for (const sample_t *sample = samples; sample < samples + count; sample++) {
        fprintf(output, "{\"time\":%.6f,\"device\":", sample->time);
        if (is_node(sample->device)) fputs("null", output);
        else fprintf(output, "%u", sample->device->index);
        fputs(",\"field\":", output);
        write_json_string(&sample->field->name, output);
        fputs(",\"value\":", output);
        if (sample->text) write_json_string(sample->text, output);
        else fprintf(output, "%.17g", sample->value);
        fputs("}\n", output);
    }
    return true;
}
