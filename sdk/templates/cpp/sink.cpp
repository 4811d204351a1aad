// Encodes each sample as a line of JSON. The node's own samples have a device of null.
#include "sink.h"

#include "accelmon.hpp"

#include <string>

bool plugin_start(description_t *description) {
    description->about = about("0.1.0", "A line of JSON for each sample");
    description->content_type = text("application/x-ndjson");
    delivery_node_samples();
    return true;
}

static std::string json_string(const wit_string_t &string) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string json = "\"";
    for (unsigned char byte : accelmon::as_string(string)) {
        const bool needs_escape = byte < ' ' || byte == '"' || byte == '\\';
        if (needs_escape) json += {'\\', 'u', '0', '0', digits[byte / 16], digits[byte % 16]};
        else json += static_cast<char>(byte);
    }
    return json + '"';
}

bool plugin_encode(const sample_t *samples, size_t count, FILE *output) {
    for (const sample_t &sample : std::span(samples, count)) {
        const std::string device = is_node(sample.device) ? "null" : std::to_string(sample.device->index);
        const std::string field = json_string(sample.field->name);
        fprintf(output, R"({"time":%.6f,"device":%s,"field":%s,"value":)", sample.time, device.c_str(), field.c_str());
        if (sample.text) fputs(json_string(*sample.text).c_str(), output);
        else fprintf(output, "%.17g", sample.value);
        fputs("}\n", output);
    }
    return true;
}
