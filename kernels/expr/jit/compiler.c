#include "kernels/expr/jit/compiler.h"

#include "kernels/expr/jit/headers.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <libgen.h>
#include <limits.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#define FOR_EACH_FUNCTION(X)                                                                                 \
    X(Version)                                                                                               \
    X(GetErrorString)                                                                                        \
    X(GetNumSupportedArchs)                                                                                  \
    X(GetSupportedArchs)                                                                                     \
    X(CreateProgram)                                                                                         \
    X(CompileProgram)                                                                                        \
    X(DestroyProgram)                                                                                        \
    X(GetProgramLogSize)                                                                                     \
    X(GetProgramLog)                                                                                         \
    X(GetCUBINSize)                                                                                          \
    X(GetCUBIN)                                                                                              \
    X(GetPTXSize)                                                                                            \
    X(GetPTX)

enum { MAX_ARCHS = 128, MAX_OPTIONS = 8, LIBRARY_NAME_SIZE = 48 };

/* Written once, under the lock, and never unloaded. */
static struct {
#define POINTER(name) __typeof__(nvrtc##name) *name;
    FOR_EACH_FUNCTION(POINTER)
    int version; /* such as 1300; 0 until it is loaded */
    int arch_count, archs[MAX_ARCHS];
} nvrtc;
static pthread_mutex_t load_lock = PTHREAD_MUTEX_INITIALIZER;

struct options {
    const char *list[MAX_OPTIONS];
    int count;
    bool machine_code;
    char arch[32];
};

static void *open_in(const char *folder, const char *name)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s%s%s", folder, *folder ? "/" : "", name);
    return dlopen(path, RTLD_NOW);
}

/* That of the release that built the daemon, or else of any other whose code the driver can load. */
static void *open_library(char name[LIBRARY_NAME_SIZE], struct error *err)
{
    static const int releases[] = {CUDART_VERSION / 1000, 13, 12};
    static const char *const folders[] = {"" /* the loader's */, CUDA_LIBRARY_DIR, "/usr/local/cuda/lib64"};
    int driver = 0;
    cudaDriverGetVersion(&driver);
    for (size_t i = 0; i < sizeof releases / sizeof *releases; i++) {
        if (i > 0 && driver > 0 && releases[i] > driver / 1000)
            continue;
        snprintf(name, LIBRARY_NAME_SIZE, "libnvrtc.so.%d", releases[i]);
        for (size_t j = 0; j < sizeof folders / sizeof *folders; j++) {
            void *library = open_in(folders[j], name);
            if (library)
                return library;
            if (i == 0 && j == 0)
                error_format(
                    err, ERR_INTERNAL,
                    "expressions need NVRTC on a GPU, and it did not load (%s); install %s where the "
                    "daemon's loader looks, or run the daemon with backend=cpu",
                    dlerror(), name);
        }
    }
    return NULL;
}

/* NVRTC opens this by name at its first compile, which finds it off the loader's path only if it is loaded
 * already. If it is not beside NVRTC, that compile says so. */
static void preload_builtins(int major, int minor)
{
    Dl_info info;
    char folder[PATH_MAX], name[LIBRARY_NAME_SIZE];
    snprintf(name, sizeof name, "libnvrtc-builtins.so.%d.%d", major, minor);
    if (dladdr((void *)nvrtc.Version, &info) && realpath(info.dli_fname, folder))
        open_in(dirname(folder), name);
}

static int load_library(struct error *err)
{
    char name[LIBRARY_NAME_SIZE];
    struct error missing;
    void *library = open_library(name, &missing);
    if (!library) {
        *err = missing;
        return ERR_INTERNAL;
    }
#define LOOK_UP(function)                                                                                    \
    if (!(nvrtc.function = (__typeof__(nvrtc.function))dlsym(library, "nvrtc" #function)))                   \
        return error_set(err, ERR_INTERNAL, "%s lacks nvrtc" #function "; install a whole NVRTC", name);
    FOR_EACH_FUNCTION(LOOK_UP)

    int major, minor;
    if (nvrtc.Version(&major, &minor) || nvrtc.GetNumSupportedArchs(&nvrtc.arch_count) ||
        nvrtc.arch_count > MAX_ARCHS || nvrtc.GetSupportedArchs(nvrtc.archs))
        return error_set(err, ERR_INTERNAL, "%s does not say what it supports; install a whole NVRTC", name);
    preload_builtins(major, minor);
    nvrtc.version = 100 * major + minor;
    return 0;
}

/* A failure is not remembered, so NVRTC can be installed while the daemon runs. */
static int ensure_loaded(struct error *err)
{
    pthread_mutex_lock(&load_lock);
    int failed = nvrtc.version ? 0 : load_library(err);
    pthread_mutex_unlock(&load_lock);
    return failed;
}

static int choose_options(struct options *options, int arch, struct error *err)
{
    int nearest = 0;
    for (int i = 0; i < nvrtc.arch_count; i++)
        if (nvrtc.archs[i] <= arch && nvrtc.archs[i] > nearest)
            nearest = nvrtc.archs[i];
    if (!nearest)
        return error_set(err, ERR_INTERNAL, "this NVRTC cannot compile for sm_%d; it starts at sm_%d", arch,
                         nvrtc.archs[0]);
    *options = (struct options){{options->arch, "--std=c++17", "--fmad=false"}, 3, nearest == arch, ""};
    snprintf(options->arch, sizeof options->arch, "-arch=%s_%d", nearest == arch ? "sm" : "compute", nearest);
    if (nvrtc.version >= 1204)
        options->list[options->count++] = "--minimal";
    if (nvrtc.version >= 1209) /* its own cache would be a second copy, outside our bounds */
        options->list[options->count++] = "--no-cache";
    return 0;
}

/* Everything that the image depends on. From malloc, or NULL. */
static char *key_of(const char *source, const struct options *options)
{
    char *key = NULL;
    size_t size;
    FILE *out = open_memstream(&key, &size);
    if (!out)
        return NULL;
    fprintf(out, "// NVRTC %d", nvrtc.version);
    for (int i = 0; i < options->count; i++)
        fprintf(out, " %s", options->list[i]);
    fprintf(out, "\n%s", source);
    for (int i = 0; i < jit_header_count; i++)
        fprintf(out, "// %s\n%s", jit_header_names[i], jit_header_texts[i]);
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return key;
    free(key);
    return NULL;
}

static int refuse(nvrtcProgram program, nvrtcResult status, struct error *err)
{
    size_t size = 0;
    char *log = program && !nvrtc.GetProgramLogSize(program, &size) ? calloc(1, size + 1) : NULL;
    if (log)
        nvrtc.GetProgramLog(program, log);
    error_format(err, status == NVRTC_ERROR_OUT_OF_MEMORY ? ERR_NO_MEMORY : ERR_INTERNAL,
                 "NVRTC could not compile the expression: %s: %s", nvrtc.GetErrorString(status),
                 log ? log : "");
    free(log);
    return (int)err->code;
}

static nvrtcResult take_image(nvrtcProgram program, bool machine_code, struct image *image)
{
    nvrtcResult status = (machine_code ? nvrtc.GetCUBINSize : nvrtc.GetPTXSize)(program, &image->size);
    if (status)
        return status;
    if (!(image->data = malloc(image->size)))
        return NVRTC_ERROR_OUT_OF_MEMORY;
    if ((status = (machine_code ? nvrtc.GetCUBIN : nvrtc.GetPTX)(program, image->data)))
        free(image->data);
    return status;
}

static int compile(const char *source, const struct options *options, struct image *image, struct error *err)
{
    nvrtcProgram program = NULL;
    nvrtcResult status = nvrtc.CreateProgram(&program, source, "expression.cu", jit_header_count,
                                             jit_header_texts, jit_header_names);
    if (!status)
        status = nvrtc.CompileProgram(program, options->count, options->list);
    if (!status)
        status = take_image(program, options->machine_code, image);
    int failed = status ? refuse(program, status, err) : 0;
    if (program)
        nvrtc.DestroyProgram(&program);
    return failed;
}

int jit_compile(const char *source, int arch, struct image *image, struct error *err)
{
    struct options options;
    if (ensure_loaded(err) || choose_options(&options, arch, err))
        return (int)err->code;
    char *key = key_of(source, &options);
    int failed = 0;
    if (!key || !disk_cache_get(key, image)) {
        failed = compile(source, &options, image, err);
        if (!failed && key)
            disk_cache_put(key, *image);
    }
    free(key);
    return failed;
}
