// How tests steer a stand-in: by files in the folder that it was loaded from. Names are printf formats.
#pragma once
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char folder[2048];

__attribute__((constructor)) static void find_folder(void) {
    Dl_info self;
    dladdr(folder, &self);
    snprintf(folder, sizeof folder, "%.*s", (int)(strrchr(self.dli_fname, '/') - self.dli_fname), self.dli_fname);
}

static inline const char *path_of(const char *name, int number) {
    static __thread char path[4096];
    int length = snprintf(path, sizeof path, "%s/", folder);
    snprintf(path + length, sizeof path - (size_t)length, name, number);
    return path;
}

// The number in a file, or `usual` without one. A build with -DUNSTEERED takes no time, for measuring its caller.
static inline long long setting(const char *name, int number, long long usual) {
#ifdef UNSTEERED
    if (strcmp(name, "model") && strcmp(name, "cards")) return usual;
#endif
    FILE *file = fopen(path_of(name, number), "r");
    long long value = usual;
    if (file) {
        if (fscanf(file, "%lli", &value) != 1) value = usual;
        fclose(file);
    }
    return value;
}

// Adds a line to the file `calls`.
static inline void note(const char *text) {
    FILE *file = fopen(path_of("calls", 0), "a");
    if (file) {
        fprintf(file, "%s\n", text);
        fclose(file);
    }
}

static inline void hang_if(const char *name, int number) {
    if (!setting(name, number, 0)) return;
    for (;;) pause();
}
