// A CUDA driver that runs nothing. It accepts every call, and reports loads, launches and waits.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

void (*on_launch)(void *config, void **parameters);
long loads, waits;
static __thread void *context;

static int accept(void) { return 0; }
static int one(int *count) { *count = 1; return 0; }
static int zero(int *value) { *value = 0; return 0; }
static int version(int *value) { *value = 13000; return 0; }
static int name(char *text) { strcpy(text, "Mock"); return 0; }
static int handle(void **made) { static intptr_t last = 4096; *made = (void *)(last += 16); return 0; }
static int load(void **library) { loads++; return handle(library); }
static int wait_for(void) { waits++; return 0; }
static int primary(void **found) { *found = (void *)256; return 0; }
static int of_stream(void *stream, void **found) { return primary(found); }
static int current(void **found) { *found = context; return 0; }
static int choose(void *chosen) { context = chosen; return 0; }

static int attribute(int *value, int which) {
    enum { MAJOR = 75, MINOR = 76 };
    int capability = atoi(getenv("MOCK_CAPABILITY"));
    *value = which == MAJOR ? capability / 10 : which == MINOR ? capability % 10 : 1;
    return 0;
}

static int launch(void *config, void *kernel, void **parameters) {
    enum { INVALID_CONTEXT = 201 };
    if (!context) return INVALID_CONTEXT;
    if (on_launch) on_launch(config, parameters);
    return 0;
}

int cuGetProcAddress_v2(const char *wanted, void **found, int release, uint64_t flags, int *status) {
    const struct { const char *name; void *function; } table[] = {
        {"cuGetProcAddress", cuGetProcAddress_v2}, {"cuDriverGetVersion", version},
        {"cuDeviceGetCount", one}, {"cuDeviceGet", zero}, {"cuCtxGetDevice", zero},
        {"cuDeviceGetName", name}, {"cuDeviceGetAttribute", attribute},
        {"cuDevicePrimaryCtxRetain", primary}, {"cuCtxGetCurrent", current},
        {"cuCtxSetCurrent", choose}, {"cuStreamGetCtx", of_stream}, {"cuLibraryLoadData", load},
        {"cuLibraryGetKernel", handle}, {"cuLaunchKernelEx", launch},
        {"cuStreamSynchronize", wait_for}, {"cuCtxSynchronize", wait_for},
        {"cuEventSynchronize", wait_for},
    };
    *found = accept;
    for (size_t at = 0; at < sizeof table / sizeof *table; at++)
        if (!strcmp(table[at].name, wanted)) *found = table[at].function;
    if (status) *status = 0;
    return 0;
}

int cuDriverGetVersion(int *value) { return version(value); }
