/* Stands in for libnvidia-ml.so.1. The last digit of a bus id picks who else is on the GPU. */
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#pragma GCC visibility push(default)

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, VERSION_MISMATCH = 25 };
enum scene { SHARED, ALONE_IN_A_CONTAINER, SHARED_IN_A_CONTAINER, NO_READINGS };

static enum scene scene;

int nvmlInit_v2(void)
{
    return SUCCESS;
}

int nvmlShutdown(void)
{
    return SUCCESS;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, void **device)
{
    scene = id[strlen(id) - 1] - '0';
    *device = &scene;
    return scene <= NO_READINGS ? SUCCESS : NOT_FOUND;
}

int nvmlDeviceGetUtilizationRates(const enum scene *device, unsigned rates[2])
{
    rates[0] = 37;
    rates[1] = 5;
    return *device == NO_READINGS ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetTemperature(const enum scene *device, int sensor, unsigned *celsius)
{
    *celsius = 50 + *device;
    return sensor == 0 ? SUCCESS : NOT_SUPPORTED;
}

/* Words: version, total, reserved, free, used. */
int nvmlDeviceGetMemoryInfo_v2(const enum scene *device, uint64_t memory[5])
{
    if ((uint32_t)memory[0] != 0x02000028)
        return VERSION_MISMATCH;
    memcpy(memory + 1, (uint64_t[]){8000, 100, 6900, *device == ALONE_IN_A_CONTAINER ? 300 : 1000}, 32);
    return *device == NO_READINGS ? NOT_SUPPORTED : SUCCESS;
}

/* Words of each: pid, memory, instances. */
int nvmlDeviceGetComputeRunningProcesses_v2(const enum scene *device, unsigned *count,
                                            uint64_t processes[][3])
{
    uint64_t own_pid = (uint64_t)getpid(), host_pid = own_pid + 1;
    *count = *device == ALONE_IN_A_CONTAINER ? 1 : 2;
    memcpy(processes[0], (uint64_t[]){own_pid + 2, 700, 0}, 24);
    memcpy(processes[*count - 1], (uint64_t[]){*device == SHARED ? own_pid : host_pid, 300, 0}, 24);
    return SUCCESS;
}
