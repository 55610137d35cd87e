#include "kernels/expr/jit/memory_cache.h"

#include "kernels/expr/hash.h"
#include "kernels/expr/jit/compiler.h"
#include "kernels/expr/jit/driver.h"
#include "kernels/runtime/cuda_check.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/queue.h>

struct cached_kernel {
    TAILQ_ENTRY(cached_kernel) link;
    unsigned references;
    bool loaded; /* until then, only the thread that is making it refers to it */
    CUlibrary library;
    CUfunction function;

    uint64_t hash;
    size_t key_bytes;
    char key[];
};

/* The lock is never held over a call that may block. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t making_ended = PTHREAD_COND_INITIALIZER;
static TAILQ_HEAD(kernel_list,
                  cached_kernel) kernels = TAILQ_HEAD_INITIALIZER(kernels); /* newest use first */
static unsigned kernel_count;

static struct cached_kernel *look_up(const struct kernel_key *wanted, uint64_t hash)
{
    for (struct cached_kernel *kernel = TAILQ_FIRST(&kernels); kernel; kernel = TAILQ_NEXT(kernel, link))
        if (kernel->hash == hash && kernel->key_bytes == wanted->bytes &&
            memcmp(kernel->key, wanted, wanted->bytes) == 0)
            return kernel;
    return NULL;
}

static struct cached_kernel *hold(struct cached_kernel *kernel)
{
    kernel->references++;
    TAILQ_REMOVE(&kernels, kernel, link);
    TAILQ_INSERT_HEAD(&kernels, kernel, link);
    return kernel;
}

static void unlist(struct cached_kernel *kernel)
{
    TAILQ_REMOVE(&kernels, kernel, link);
    kernel_count--;
}

struct cached_kernel *cached_kernel_find(const struct kernel_key *wanted)
{
    uint64_t hash = hash_bytes(0, wanted, wanted->bytes);
    pthread_mutex_lock(&lock);
    struct cached_kernel *kernel = look_up(wanted, hash);
    kernel = kernel && kernel->loaded ? hold(kernel) : NULL;
    pthread_mutex_unlock(&lock);
    return kernel;
}

void cached_kernel_release(struct cached_kernel *kernel)
{
    pthread_mutex_lock(&lock);
    kernel->references--;
    pthread_mutex_unlock(&lock);
}

struct CUfunc_st *cached_kernel_function(const struct cached_kernel *kernel)
{
    return kernel->function;
}

static int compile_for_device(const struct kernel_key *wanted, struct image *image, struct error *err)
{
    int device, major = 0, minor = 0;
    cudaError_t status = cudaGetDevice(&device);
    if (!status) /* gives this thread the context, for the driver's calls */
        status = cudaSetDevice(device);
    if (!status)
        status = cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device);
    if (!status)
        status = cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device);
    if (status)
        return cuda_check(status, "asking for the GPU's architecture", err);
    char *source = expr_generate(wanted);
    if (!source)
        return error_set(err, ERR_NO_MEMORY,
                         "the daemon has no host memory left for the expression's source");
    int failed = jit_compile(source, 10 * major + minor, image, err);
    free(source);
    return failed;
}

static int load(struct cached_kernel *kernel, const struct kernel_key *wanted, struct error *err)
{
    const struct driver *driver = driver_get();
    if (!driver)
        return error_set(err, ERR_INTERNAL,
                         "expressions on a GPU need the libcuda.so.1 of driver 525 or later");
    struct image image = {0};
    if (compile_for_device(wanted, &image, err))
        return (int)err->code;
    CUkernel found;
    CUresult status = driver->LibraryLoadData(&kernel->library, image.data, NULL, NULL, 0, NULL, NULL, 0);
    /* Loading is lazy. Asking for the context's function completes it here, and not in the first launch. */
    if (!status && ((status = driver->LibraryGetKernel(&found, kernel->library, "expression")) ||
                    (status = driver->KernelGetFunction(&kernel->function, found))))
        driver->LibraryUnload(kernel->library);
    free(image.data);
    return cuda_check((cudaError_t)status, "loading an expression's kernel", err);
}

/* Takes one kernel off the list if there are too many, or gives NULL. */
static struct cached_kernel *take_surplus(void)
{
    pthread_mutex_lock(&lock);
    struct cached_kernel *kernel =
        kernel_count > MEMORY_CACHE_KERNELS ? TAILQ_LAST(&kernels, kernel_list) : NULL;
    // NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it does not see that a freed kernel has left the list
    while (kernel && (!kernel->loaded || kernel->references > 0))
        kernel = TAILQ_PREV(kernel, kernel_list, link);
    if (kernel)
        unlist(kernel);
    pthread_mutex_unlock(&lock);
    return kernel;
}

/* Gives a reference to the kernel once it is loaded. If nobody is making it, lists and gives `fresh`. */
static struct cached_kernel *await_or_claim(const struct kernel_key *wanted, struct cached_kernel *fresh)
{
    struct cached_kernel *kernel;
    pthread_mutex_lock(&lock);
    while ((kernel = look_up(wanted, fresh->hash)) && !kernel->loaded)
        pthread_cond_wait(&making_ended, &lock);
    if (!kernel) {
        kernel = fresh;
        TAILQ_INSERT_HEAD(&kernels, kernel, link);
        kernel_count++;
    }
    hold(kernel);
    pthread_mutex_unlock(&lock);
    return kernel;
}

struct cached_kernel *cached_kernel_make(const struct kernel_key *wanted, struct error *err)
{
    struct cached_kernel *fresh = malloc(sizeof *fresh + wanted->bytes);
    if (!fresh) {
        error_format(err, ERR_NO_MEMORY, "the daemon has no host memory left for the expression's kernel");
        return NULL;
    }
    *fresh = (struct cached_kernel){
        .hash = hash_bytes(0, wanted, wanted->bytes),
        .key_bytes = wanted->bytes,
    };
    memcpy(fresh->key, wanted, wanted->bytes);
    struct cached_kernel *kernel = await_or_claim(wanted, fresh);
    if (kernel != fresh) {
        free(fresh);
        return kernel;
    }

    bool loaded = load(kernel, wanted, err) == 0;
    pthread_mutex_lock(&lock);
    kernel->loaded = loaded;
    if (!loaded)
        unlist(kernel);
    pthread_cond_broadcast(&making_ended);
    pthread_mutex_unlock(&lock);
    if (!loaded) {
        free(kernel);
        return NULL;
    }
    for (struct cached_kernel *surplus; (surplus = take_surplus()); free(surplus))
        driver_get()->LibraryUnload(surplus->library);
    return kernel;
}
