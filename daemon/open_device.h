/* Choosing the back end. */
#pragma once

#include "daemon/device/device.h"
#include "daemon/settings.h"

/* NULL on failure. If it takes the CPU on a machine with a GPU, the device's `gpu_unused` says why. */
struct device *open_device(const struct settings *settings, struct error *err);
