#include "daemon/open_device.h"

#include <errno.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum { PCI_VENDOR_NVIDIA = 0x10de, PCI_CLASS_DISPLAY = 0x03 };

static unsigned long read_pci_number(const char *device, const char *name)
{
    char path[PATH_MAX], text[32] = "";
    snprintf(path, sizeof path, "%s/%s", device, name);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    bool read = fgets(text, sizeof text, file) != NULL;
    fclose(file);
    return read ? strtoul(text, NULL, 16) : 0;
}

/* Asks neither CUDA nor the driver, whose absence may be the trouble. WSL2 has no such bus or nodes. */
static bool machine_has_gpu(void)
{
    glob_t found;
    bool present = glob("{/dev/nvidia[0-9]*,/usr/lib/wsl/lib/libcuda.so*}", GLOB_BRACE, NULL, &found) == 0;
    globfree(&found);
    if (glob("/sys/bus/pci/devices/*", 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc && !present; i++)
            present = read_pci_number(found.gl_pathv[i], "vendor") == PCI_VENDOR_NVIDIA &&
                      read_pci_number(found.gl_pathv[i], "class") >> 16 == PCI_CLASS_DISPLAY;
    globfree(&found);
    return present;
}

static struct device *open_gpu(unsigned index, struct error *err)
{
#ifdef GPUJOB_HAVE_CUDA
    struct device *gpu = cuda_device_open(index, err);
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!gpu && visible)
        error_format(err, err->code, "%s; CUDA_VISIBLE_DEVICES is \"%.100s\"", err->message, visible);
    if (!gpu) /* CUDA reserves far more address space than it uses. */
        error_format(err, err->code, "%s%s", err->message, inherited_blame(ENOMEM));
    return gpu;
#else
    (void)index;
    error_format(err, ERR_NOT_FOUND, "this gpujobd was built without CUDA");
    return NULL;
#endif
}

struct device *open_device(const struct settings *settings, struct error *err)
{
    struct error why = {ERR_NOT_FOUND, "the backend setting is cpu"};
    if (settings->backend != CHOOSE_CPU) {
        struct device *gpu = open_gpu(settings->device, err);
        if (gpu || settings->backend == CHOOSE_CUDA)
            return gpu;
        log_line("using the CPU: %s", err->message);
        why = *err;
    }
    struct device *cpu = cpu_device_open(err);
    if (cpu && machine_has_gpu())
        memcpy(cpu->gpu_unused, why.message, sizeof cpu->gpu_unused);
    return cpu;
}
