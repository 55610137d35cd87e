/* Streams frames through shared memory from a poll loop, with several in flight so that one frame's copies
 * overlap another's kernels. */
#include <gpujob.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>

enum { WIDTH = 320, HEIGHT = 240, FRAME_BYTES = WIDTH * HEIGHT * 3, FRAMES = 12, IN_FLIGHT = 4 };

struct stream {
    struct gpujob *gpu;
    struct gpujob_job *job;
    int started;
    long total; /* of the first grey pixel of each frame */
    struct gpujob_error err;
};

/* Stands in for a camera: frame n is a flat grey of 10 n. */
static int start_frame(struct stream *stream, void *frame)
{
    memset(frame, 10 * stream->started++, FRAME_BYTES);
    gpujob_job_clear_arrays(stream->job);
    gpujob_job_input(stream->job, &(struct gpujob_type){GPUJOB_U8, 3, {HEIGHT, WIDTH, 3}}, frame);
    gpujob_job_output(stream->job, frame, FRAME_BYTES);
    uint32_t request;
    return gpujob_submit(stream->gpu, stream->job, 0, &request, &stream->err);
}

static int collect_frames(struct stream *stream)
{
    struct gpujob_reply *reply;
    while (gpujob_wait(stream->gpu, GPUJOB_ANY, 0, &reply, &stream->err) == 0) {
        uint8_t *frame = (uint8_t *)reply->data;
        gpujob_reply_free(reply);
        stream->total += frame[0];
        if (stream->started < FRAMES && start_frame(stream, frame))
            return 1;
    }
    return stream->err.request != 0; /* else there is just nothing more to collect */
}

static int run(struct stream *stream)
{
    struct pollfd ready = {.events = POLLIN};
    if (gpujob_connect(&stream->gpu, NULL, 0, &stream->err) ||
        gpujob_event_fd(stream->gpu, &ready.fd, &stream->err))
        return 1;
    for (int i = 0; i < IN_FLIGHT; i++) {
        void *frame;
        if (gpujob_shared_alloc(stream->gpu, FRAME_BYTES, &frame, &stream->err) || start_frame(stream, frame))
            return 1;
    }
    while (gpujob_pending(stream->gpu) > 0)
        if (poll(&ready, 1, -1) > 0 && collect_frames(stream))
            return 1;
    return 0;
}

int main(void)
{
    struct stream stream = {.job = gpujob_job_new()};
    gpujob_job_step(stream.job, "greyscale");
    gpujob_params_float(gpujob_job_step(stream.job, "blur"), "sigma", 2);
    int failed = run(&stream);
    if (failed)
        fprintf(stderr, "%s: %s\n", stream.err.name, stream.err.message);
    else
        printf("%d frames, mean grey %ld\n", FRAMES, stream.total / FRAMES);
    gpujob_job_free(stream.job);
    gpujob_close(stream.gpu); /* frees the frames too */
    return failed;
}
