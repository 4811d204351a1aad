// Joins the C SDK's strings and lists to the standard library's. Include it after the header of the plugin's kind.
#pragma once

#include "accelmon.h"

#include <span>
#include <string_view>

namespace accelmon {

// The characters of a wit_string_t, or the bytes of a wit_list_u8_t, for as long as that lasts.
template <typename Bytes> std::string_view as_string(const Bytes &bytes) {
    return {reinterpret_cast<const char *>(bytes.ptr), bytes.len};
}

// The items of any of the list types in wit.h, for a range-based for.
template <typename List> auto items(const List &list) {
    return std::span(list.ptr, list.len);
}

// A string on the heap. The host frees those that are handed to it.
inline wit_string_t owned(std::string_view string) {
    return text("%.*s", static_cast<int>(string.size()), string.data());
}

// A value that one of the host's functions fills in, and that is freed at the end of its scope:
//
//     accelmon::Freed<smi_list_device_t, smi_list_device_free> devices;
//     smi_devices(&devices);
template <typename Value, void (*free_value)(Value *)> struct Freed : Value {
    Freed() : Value{} {}
    Freed(const Freed &) = delete;
    Freed &operator=(const Freed &) = delete;
    ~Freed() { free_value(this); }
};

} // namespace accelmon
