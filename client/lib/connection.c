/* A connection's life, from gpujob_connect to gpujob_close, and across fork. */
#include "client/lib/link.h"
#include "client/lib/types.h"
#include "protocol/clock.h"

#include <pthread.h>

enum { DEFAULT_SPIN_US = 50 };

/* Written only in a new child, which has one thread. Cheaper to compare than getpid. */
static unsigned forks;

static void count_fork(void)
{
    forks++;
}

static void watch_forks(void)
{
    pthread_atfork(NULL, NULL, count_fork);
}

/* Sends nothing and changes nothing that another process shares. */
static void forget_state(struct gpujob *gpu)
{
    gj_events_close(&gpu->events);
    gj_requests_clear(&gpu->requests);
    gj_link_drop(gpu, NULL);
}

void gj_link_enter(struct gpujob *gpu)
{
    if (gpu->forks != forks) {
        gpu->forks = forks;
        forget_state(gpu);
    }
}

int gpujob_connect(struct gpujob **gpu, const char *path, unsigned flags, struct gpujob_error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);

    struct error failure;
    *gpu = NULL;
    struct gpujob *made = malloc(sizeof *made);
    if (!made) {
        (void)gj_out_of_memory(&failure);
        return gj_error_export(err, &failure);
    }
    *made = (struct gpujob){.socket = -1, .passing_fd = -1, .forks = forks, .timeout_ms = -1};
    gpujob_set_spin(made, DEFAULT_SPIN_US);
    gj_requests_init(&made->requests);
    if (gj_target_find(&made->target, path, !(flags & GPUJOB_NO_START), &failure) ||
        gj_link_ensure(made, NO_DEADLINE, &failure)) {
        gpujob_close(made);
        return gj_error_export(err, &failure);
    }
    *gpu = made;
    return 0;
}

void gpujob_close(struct gpujob *gpu)
{
    if (!gpu)
        return;
    /* Closing alone would not tell the daemon while a forked child holds a copy of the socket. */
    if (gpu->forks == forks && gpu->socket >= 0)
        shutdown(gpu->socket, SHUT_RDWR);
    forget_state(gpu);
    while (gpu->blocks)
        gj_block_remove(&gpu->blocks, gpu->blocks);
    free(gpu->out.data);
    free(gpu->in.data);
    free(gpu);
}

const char *gpujob_socket_path(const struct gpujob *gpu)
{
    return gpu->target.address.sun_path;
}

void gpujob_set_timeout(struct gpujob *gpu, int timeout_ms)
{
    gpu->timeout_ms = timeout_ms;
}

void gpujob_set_spin(struct gpujob *gpu, unsigned spin_us)
{
    gpu->spin_ns = spin_us * NS_PER_US;
}

size_t gpujob_pending(const struct gpujob *gpu)
{
    return gpu->forks == forks ? gpu->requests.submitted : 0;
}

int gpujob_event_fd(struct gpujob *gpu, int *fd, struct gpujob_error *err)
{
    struct error failure;
    gj_link_enter(gpu);
    if (!gpu->events.open && gj_events_open(&gpu->events, &failure))
        return gj_error_export(err, &failure);
    *fd = gpu->events.epoll;
    return gj_link_leave(gpu, 0);
}
