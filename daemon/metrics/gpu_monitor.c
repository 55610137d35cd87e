#include "daemon/metrics/gpu_monitor.h"

#include "daemon/base/timed_wait.h"
#include "protocol/pack.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* NVML comes with the driver, and its header with a package that a build need not have. Its versioned
 * functions never change, so the few that are used are declared here. Each returns 0 for success. */
struct nvml_utilization {
    unsigned gpu, memory;
};

struct nvml_memory {
    unsigned version;
    unsigned long long total, reserved, free, used;
};

struct nvml_process {
    unsigned pid;
    unsigned long long used;
    unsigned gpu_instance, compute_instance;
};

struct nvml {
    int (*init)(void);
    int (*shutdown)(void);
    int (*find_device)(const char *pci_bus_id, void **device);
    int (*utilization)(void *device, struct nvml_utilization *out);
    int (*temperature)(void *device, int sensor, unsigned *celsius);
    int (*memory)(void *device, struct nvml_memory *out);
    int (*processes)(void *device, unsigned *count, struct nvml_process *out);
};

enum { NVML_MEMORY_V2 = sizeof(struct nvml_memory) | 2U << 24, NVML_DIE_SENSOR = 0, MAX_PROCESSES = 256 };

enum reading { UTILIZATION, TEMPERATURE, MEMORY_TOTAL, MEMORY_OTHERS, READING_COUNT };

static const char *const reading_keys[READING_COUNT] = {"utilization_percent", "temperature_c",
                                                        "memory_total", "memory_others"};

struct sample {
    bool known[READING_COUNT];
    uint64_t values[READING_COUNT];
};

struct gpu_monitor {
    char pci_bus_id[32];
    struct nvml nvml;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    bool stopping;
    struct sample latest;
};

static bool nvml_load(struct nvml *nvml)
{
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return false;
#define LOAD(field, symbol) (*(void **)&nvml->field = dlsym(library, symbol))
    bool complete = LOAD(init, "nvmlInit_v2") && LOAD(shutdown, "nvmlShutdown") &&
                    LOAD(find_device, "nvmlDeviceGetHandleByPciBusId_v2") &&
                    LOAD(utilization, "nvmlDeviceGetUtilizationRates") &&
                    LOAD(temperature, "nvmlDeviceGetTemperature") &&
                    LOAD(memory, "nvmlDeviceGetMemoryInfo_v2") &&
                    LOAD(processes, "nvmlDeviceGetComputeRunningProcesses_v2");
#undef LOAD
    dlclose(library);
    return complete;
}

/* The daemon's own memory on the device. Inside a container NVML gives the host's pids, but a lone process
 * can only be the daemon. */
static bool read_own_memory(const struct nvml *nvml, void *device, uint64_t *bytes)
{
    struct nvml_process processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (nvml->processes(device, &count, processes) != 0)
        return false;
    for (unsigned i = 0; i < count; i++) {
        if (count == 1 || processes[i].pid == (unsigned)getpid()) {
            *bytes = processes[i].used;
            return *bytes != UINT64_MAX;
        }
    }
    return false;
}

static struct sample take_sample(const struct nvml *nvml, void *device)
{
    struct sample sample = {0};
    struct nvml_utilization utilization = {0};
    sample.known[UTILIZATION] = nvml->utilization(device, &utilization) == 0;
    sample.values[UTILIZATION] = utilization.gpu;

    unsigned celsius = 0;
    sample.known[TEMPERATURE] = nvml->temperature(device, NVML_DIE_SENSOR, &celsius) == 0;
    sample.values[TEMPERATURE] = celsius;

    struct nvml_memory memory = {.version = NVML_MEMORY_V2};
    sample.known[MEMORY_TOTAL] = nvml->memory(device, &memory) == 0;
    sample.values[MEMORY_TOTAL] = memory.total;

    uint64_t own = 0;
    sample.known[MEMORY_OTHERS] = sample.known[MEMORY_TOTAL] && read_own_memory(nvml, device, &own);
    sample.values[MEMORY_OTHERS] = memory.used > own ? memory.used - own : 0;
    return sample;
}

static void *watch(void *context)
{
    struct gpu_monitor *monitor = context;
    if (monitor->nvml.init() != 0)
        return NULL;
    void *device;
    bool watching = monitor->nvml.find_device(monitor->pci_bus_id, &device) == 0;
    while (watching) {
        struct sample sample = take_sample(&monitor->nvml, device);
        pthread_mutex_lock(&monitor->lock);
        monitor->latest = sample;
        if (!monitor->stopping)
            wait_before(&monitor->wake, &monitor->lock, clock_ns() + 2 * NS_PER_S);
        watching = !monitor->stopping;
        pthread_mutex_unlock(&monitor->lock);
    }
    monitor->nvml.shutdown();
    return NULL;
}

struct gpu_monitor *gpu_monitor_start(const char *pci_bus_id)
{
    struct gpu_monitor *monitor = pci_bus_id && *pci_bus_id ? malloc(sizeof *monitor) : NULL;
    if (!monitor)
        return NULL;
    *monitor = (struct gpu_monitor){.lock = PTHREAD_MUTEX_INITIALIZER, .wake = PTHREAD_COND_INITIALIZER};
    snprintf(monitor->pci_bus_id, sizeof monitor->pci_bus_id, "%s", pci_bus_id);
    if (!nvml_load(&monitor->nvml) || pthread_create(&monitor->thread, NULL, watch, monitor) != 0) {
        free(monitor);
        return NULL;
    }
    pthread_setname_np(monitor->thread, "gpu-monitor");
    return monitor;
}

void gpu_monitor_stop(struct gpu_monitor *monitor)
{
    if (!monitor)
        return;
    pthread_mutex_lock(&monitor->lock);
    monitor->stopping = true;
    pthread_cond_signal(&monitor->wake);
    pthread_mutex_unlock(&monitor->lock);

    /* NVML can hang on a device that is lost. Then the thread keeps its memory, and the daemon goes on. */
    struct timespec deadline = timespec_of_ns(clock_read_ns(CLOCK_REALTIME) + NS_PER_S / 2);
    if (pthread_timedjoin_np(monitor->thread, NULL, &deadline) == 0)
        free(monitor);
    else
        pthread_detach(monitor->thread);
}

void gpu_monitor_pack_device(struct gpu_monitor *monitor, const char *name, const char *uuid,
                             const char *unused, msgpack_packer *packer)
{
    struct sample sample = {0};
    if (monitor) {
        pthread_mutex_lock(&monitor->lock);
        sample = monitor->latest;
        pthread_mutex_unlock(&monitor->lock);
    }
    size_t pairs = 1 + (*uuid != 0) + (*unused != 0);
    for (int i = 0; i < READING_COUNT; i++)
        pairs += sample.known[i];
    msgpack_pack_map(packer, pairs);
    pack_key_string(packer, "name", name);
    if (*uuid)
        pack_key_string(packer, "uuid", uuid);
    if (*unused)
        pack_key_string(packer, "gpu_unused", unused);
    for (int i = 0; i < READING_COUNT; i++)
        if (sample.known[i])
            pack_key_uint(packer, reading_keys[i], sample.values[i]);
}
