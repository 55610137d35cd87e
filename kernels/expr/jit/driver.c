#include "kernels/expr/jit/driver.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>

static struct driver driver;
static bool complete;

/* Not linked, so that the daemon starts without a driver. */
static void load(void)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
#define LOOK_UP(name) &&(driver.name = (__typeof__(driver.name))dlsym(library, "cu" #name))
    complete = library FOR_EACH_DRIVER_FUNCTION(LOOK_UP);
}

const struct driver *driver_get(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return complete ? &driver : NULL;
}
