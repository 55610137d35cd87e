/* Lets a test steer a running job by its label, so that races can be staged without sleeps:
 *   "hold PATH"  waits until the test has opened and closed that FIFO
 *   "stuck PATH" the same, as though the device were long overdue meanwhile
 *   "fault"      loses the device: by a real illegal access on CUDA, and by saying so on the CPU */
#include "daemon/jobs/job.h"

#include <fcntl.h>
#include <unistd.h>

#ifdef GPUJOB_HAVE_CUDA
#include "daemon/device/cuda.h"
#include "daemon/device/cuda_copy_kernel.h"
#endif

void __real_work_execute(struct work *work, struct stream *stream);
void __wrap_work_execute(struct work *work, struct stream *stream);

static void hold(const char *fifo)
{
    char byte;
    int fd = open(fifo, O_RDONLY | O_CLOEXEC);
    while (read(fd, &byte, 1) > 0)
        continue;
    close(fd);
}

/* Returns whether the job is to lose the device. */
static bool obey_label(struct work *work, struct stream *stream)
{
    const char *label = work->paused ? NULL : container_of(work, struct job, work)->label;
    if (label && strncmp(label, "hold ", strlen("hold ")) == 0)
        hold(label + strlen("hold "));
    if (label && strncmp(label, "stuck ", strlen("stuck ")) == 0) {
        stream->overdue_ns = 1;
        hold(label + strlen("stuck "));
        stream->overdue_ns = 0;
    }
    bool faults = label && strcmp(label, "fault") == 0;
#ifdef GPUJOB_HAVE_CUDA
    if (faults && stream->device->target.backend == BACKEND_CUDA) {
        cuda_enter(stream->device);
        copy_kernel_launch((void *)16, (void *)32, 16, cuda_stream_of(stream)->handle);
        return false;
    }
#endif
    return faults;
}

void __wrap_work_execute(struct work *work, struct stream *stream)
{
    if (!obey_label(work, stream)) {
        __real_work_execute(work, stream);
        return;
    }
    work->started_ns = work->left_ns = clock_ns();
    error_format(&work->error, ERR_DEVICE_LOST, "a test asked for it");
}

#ifdef GPUJOB_HAVE_CUDA
size_t __real_cuda_run_round(struct stream *stream, struct work *const *works, size_t count);
size_t __wrap_cuda_run_round(struct stream *stream, struct work *const *works, size_t count);

/* A job with a label has a round to itself, so that the label is obeyed once and the others go on. */
size_t __wrap_cuda_run_round(struct stream *stream, struct work *const *works, size_t count)
{
    size_t plain = 0;
    while (plain < count && !container_of(works[plain], struct job, work)->label)
        plain++;
    obey_label(works[0], stream);
    return __real_cuda_run_round(stream, works, MAX(plain, 1));
}
#endif
