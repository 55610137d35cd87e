/* The CUDA back end's context and memory pool. */
#include "daemon/device/cuda.h"

#include "daemon/device/cuda_copy_kernel.h"
#include "kernels/runtime/workers.h"

#include <stdlib.h>
#include <string.h>

enum { OLDEST_ARCHITECTURE = 75 };

static void note_reserved(struct cuda_device *cuda)
{
    uint64_t bytes;
    if (cudaMemPoolGetAttribute(cuda->pool, cudaMemPoolAttrReservedMemCurrent, &bytes) == cudaSuccess)
        cuda->base.reserved_bytes = bytes;
}

static void cuda_trim(struct device *device, uint64_t keep_bytes)
{
    if (!cuda_of(device)->pool)
        return;
    cuda_enter(device);
    cudaMemPoolTrimTo(cuda_of(device)->pool, keep_bytes);
    note_reserved(cuda_of(device));
}

static int allocate_without_pool(struct device *device, uint64_t bytes, void **memory, struct error *err)
{
    if (cuda_check(cudaMalloc(memory, bytes), "allocating the job's memory", err)) {
        *memory = NULL;
        return err->code;
    }
    device->reserved_bytes += bytes;
    return 0;
}

static int cuda_allocate(struct stream *stream, uint64_t bytes, void **memory, struct error *err)
{
    struct cuda_device *cuda = cuda_of(stream->device);
    cudaStream_t handle = cuda_stream_of(stream)->handle;
    cuda_enter(stream->device);
    if (!cuda->pool)
        return allocate_without_pool(stream->device, bytes, memory, err);
    cudaError_t status = cudaMallocFromPoolAsync(memory, bytes, cuda->pool, handle);
    if (status == cudaErrorMemoryAllocation) {
        cudaGetLastError();
        cuda_trim(stream->device, 0);
        status = cudaMallocFromPoolAsync(memory, bytes, cuda->pool, handle);
    }
    if (status == cudaSuccess) /* Until then the links may not use it. The stream is idle. */
        status = cudaStreamSynchronize(handle);
    if (status != cudaSuccess)
        *memory = NULL;
    note_reserved(cuda);
    return cuda_check(status, "allocating the job's memory", err);
}

static void cuda_release(struct device *device, struct stream *stream, void *memory, uint64_t bytes)
{
    cudaStream_t handle = stream ? cuda_stream_of(stream)->handle : cuda_of(device)->release_stream;
    cuda_enter(device);
    if (!cuda_of(device)->pool) {
        cudaFree(memory); /* waits for every stream */
        device->reserved_bytes -= bytes;
        return;
    }
    cudaFreeAsync(memory, handle);
    /* The stream is idle, so this is quick. Until it is seen to pass, the pool may not trim the block. */
    cudaStreamSynchronize(handle);
}

static int cuda_compile(struct device *device, struct step *step, struct error *err)
{
    cuda_enter(device);
    return step->op->cuda_compile(step, err);
}

static bool cuda_pin(struct device *device, void *memory, size_t bytes)
{
    cuda_enter(device);
    if (cudaHostRegister(memory, bytes, cudaHostRegisterDefault) == cudaSuccess)
        return true;
    cudaGetLastError();
    return false;
}

static void cuda_unpin(struct device *device, void *memory)
{
    cuda_enter(device);
    cudaHostUnregister(memory);
}

static void cuda_close(struct device *device)
{
    struct cuda_device *cuda = cuda_of(device);
    for (int direction = 0; direction < DIRECTION_COUNT; direction++)
        if (cuda->links[direction].handle)
            cudaStreamDestroy(cuda->links[direction].handle);
    if (cuda->release_stream)
        cudaStreamDestroy(cuda->release_stream);
    if (cuda->pool)
        cudaMemPoolDestroy(cuda->pool);
    free(cuda);
}

static const struct device_ops cuda_ops = {
    .stream_open = cuda_stream_open,
    .stream_close = cuda_stream_close,
    .allocate = cuda_allocate,
    .release = cuda_release,
    .trim = cuda_trim,
    .transfer = cuda_transfer,
    .duplicate = cuda_duplicate,
    .start_steps = cuda_start_steps,
    .await_steps = cuda_await_steps,
    .run_round = cuda_run_round,
    .settle = cuda_settle,
    .compile = cuda_compile,
    .pin = cuda_pin,
    .unpin = cuda_unpin,
    .import = cuda_import,
    .drop_import = cuda_drop_import,
    .close = cuda_close,
};

static void write_uuid(char *text, const cudaUUID_t *uuid)
{
    text += sprintf(text, "GPU");
    for (unsigned i = 0; i < sizeof uuid->bytes; i++) {
        bool starts_group = i == 0 || i == 4 || i == 6 || i == 8 || i == 10;
        text += sprintf(text, "%s%02x", starts_group ? "-" : "", (unsigned char)uuid->bytes[i]);
    }
}

static int open_context(struct cuda_device *cuda, struct error *err)
{
    /* Loading a kernel on first use would stall whichever job came first, and those beside it. */
    setenv("CUDA_MODULE_LOADING", "EAGER", 0);
    /* Streams that share a hardware queue wait for each other, and the default is 8 queues. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "16", 0);

    int count = 0, driver = 0;
    if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
        return error_set(err, ERR_NOT_FOUND, "no NVIDIA driver is installed");
    if (driver / 1000 < CUDART_VERSION / 1000)
        return error_set(err, ERR_NOT_FOUND,
                         "the NVIDIA driver goes up to CUDA %d.%d, and this gpujobd was built with CUDA %d; "
                         "upgrade the driver, or build with an older toolkit (12.4 at the least)",
                         driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    if (cuda_check(cudaGetDeviceCount(&count), "looking for a GPU", err))
        return err->code;
    if (cuda->index >= count)
        return error_set(err, ERR_NOT_FOUND, "device is %d, but the GPUs are 0 to %d", cuda->index,
                         count - 1);

    struct cudaDeviceProp properties;
    struct device *device = &cuda->base;
    if (cuda_check(cudaSetDevice(cuda->index), "opening the GPU", err) ||
        cuda_check(cudaGetDeviceProperties(&properties, cuda->index), "describing the GPU", err) ||
        cuda_check(cudaDeviceGetPCIBusId(device->pci_bus_id, sizeof device->pci_bus_id, cuda->index),
                   "describing the GPU", err))
        return err->code;
    if (10 * properties.major + properties.minor < OLDEST_ARCHITECTURE)
        return error_set(err, ERR_NOT_FOUND, "GPU %d, %.100s, is older than Turing; set device to another",
                         cuda->index, properties.name);
    if (cuda_check(copy_kernel_probe(), "loading the kernels, which may be built for another GPU", err))
        return err->code;
    snprintf(device->name, sizeof device->name, "%s", properties.name);
    write_uuid(device->uuid, &properties.uuid);
    device->memory_bytes = properties.totalGlobalMem;
    return 0;
}

/* GPUJOBD_CUDA_WITHOUT names features to treat as missing, for tests and for drivers that claim too much. */
static bool uses_feature(bool present, const char *name)
{
    const char *denied = getenv("GPUJOBD_CUDA_WITHOUT");
    if (present && !(denied && strstr(denied, name)))
        return true;
    log_line("using the GPU without %s", name);
    return false;
}

static bool has_feature(const struct cuda_device *cuda, enum cudaDeviceAttr attribute, const char *name)
{
    int present = 0;
    if (cudaDeviceGetAttribute(&present, attribute, cuda->index) != cudaSuccess)
        cudaGetLastError();
    return uses_feature(present, name);
}

static int open_pool(struct cuda_device *cuda, struct error *err)
{
    if (!has_feature(cuda, cudaDevAttrMemoryPoolsSupported, "memory-pools"))
        return 0;
    struct cudaMemPoolProps properties = {
        .allocType = cudaMemAllocationTypePinned,
        .location = {.type = cudaMemLocationTypeDevice, .id = cuda->index},
    };
    uint64_t keep_all = UINT64_MAX; /* until it is trimmed */
    int never = 0;                  /* make one stream wait for another so as to reuse a block */
    cudaError_t status = cudaMemPoolCreate(&cuda->pool, &properties);
    if (!status)
        status = cudaMemPoolSetAttribute(cuda->pool, cudaMemPoolAttrReleaseThreshold, &keep_all);
    if (!status)
        status = cudaMemPoolSetAttribute(cuda->pool, cudaMemPoolReuseAllowInternalDependencies, &never);
    if (!status)
        status = cudaStreamCreateWithFlags(&cuda->release_stream, cudaStreamNonBlocking);
    return cuda_check(status, "creating the memory pool", err);
}

static int open_links(struct cuda_device *cuda, struct error *err)
{
    bool may_batch = has_feature(cuda, cudaDevAttrCanUseHostPointerForRegisteredMem, "host-pointers");
    cudaError_t status = cudaSuccess;
    for (struct cuda_link *link = cuda->links; link < cuda->links + DIRECTION_COUNT && !status; link++) {
        link->lock = BRIEF_MUTEX;
        link->may_batch = may_batch;
        status = cudaStreamCreateWithFlags(&link->handle, cudaStreamNonBlocking);
    }
    return cuda_check(status, "creating a stream", err);
}

struct device *cuda_device_open(unsigned index, struct error *err)
{
    struct cuda_device *cuda = calloc(1, sizeof *cuda);
    if (!cuda) {
        (void)error_host_memory(err);
        return NULL;
    }
    cuda->index = (int)index;
    cuda->may_spin = workers_available() >= MIN_CORES_TO_SPIN;
    cuda->base.ops = &cuda_ops;
    cuda->base.target = (struct target){BACKEND_CUDA, 1};
    cuda->base.express_cost = SMALL_STEP_COST;
    cuda->base.least_job_cost = 8 * MIB;
    cuda->base.slice_cost = 4608 * MIB; /* 1.6 ms at 3,000 GB/s */
    cuda->base.slice_unit = 1024;
    cuda->base.part_bytes = 1 * GIB;
    cuda->places =
        (struct slice_places){.lock = PTHREAD_MUTEX_INITIALIZER, .freed = PTHREAD_COND_INITIALIZER};
    cuda->base.copy_cost = 60; /* device memory against PCIe */
    if (open_context(cuda, err) || open_pool(cuda, err) || open_links(cuda, err)) {
        cuda_close(&cuda->base);
        return NULL;
    }
    cuda->base.can_import = uses_feature(cuda_can_import(cuda), "device-regions");
    return &cuda->base;
}
