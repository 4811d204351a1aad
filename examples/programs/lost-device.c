// clang --target=wasm32-wasi -o lost-device.wasm lost-device.c
#include <stdio.h>
#include <string.h>

int main(void) {
    char *node = NULL;
    size_t room = 0;
    if (getline(&node, &room, stdin) < 0) return 3;
    int is_lost = strstr(node, "\"state\":\"lost\"") != NULL;
    puts(is_lost ? "a device is lost" : "no device is lost");
    return is_lost ? 2 : 0;
}
