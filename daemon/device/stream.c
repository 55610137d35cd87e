/* What the back ends' streams have in common. */
#include "daemon/device/device.h"
#include "kernels/runtime/workers.h"

int stream_init(struct stream *stream, struct device *device, bool express, struct error *err)
{
    *stream = (struct stream){.device = device, .express = express};
    if (!express && !(stream->copiers = workers_create(MIN(COPIERS, workers_available()))))
        return error_set(err, ERR_INTERNAL, "cannot start a stream's threads");
    return 0;
}

void stream_finish(struct stream *stream)
{
    workers_destroy(stream->copiers);
}

struct piecewise_copy {
    struct piece whole;
    int (*copy)(const struct piece *, struct error *);
    atomic_bool failed;
    struct error *err; /* the first to fail fills it */
};

static void copy_one_piece(void *context, size_t index, unsigned slot)
{
    struct piecewise_copy *copy = context;
    if (copy->failed)
        return;
    struct piece piece = copy->whole;
    piece.at = index * COPY_PIECE_BYTES;
    piece.memory += piece.at;
    piece.bytes = MIN(COPY_PIECE_BYTES, piece.host->bytes - piece.at);
    piece.slot = slot;

    struct error err;
    if ((stop_check(piece.stream->stop, &err) || copy->copy(&piece, &err)) &&
        !atomic_exchange(&copy->failed, true))
        *copy->err = err;
}

int stream_copy_pieces(struct stream *stream, enum direction direction, void *memory,
                       const struct host_span *host, int (*copy)(const struct piece *, struct error *),
                       struct error *err)
{
    struct piecewise_copy whole = {
        .whole = {.stream = stream, .direction = direction, .host = host, .memory = memory},
        .copy = copy,
        .err = err,
    };
    parallel_for(stream->copiers, howmany(host->bytes, COPY_PIECE_BYTES), copy_one_piece, &whole);
    return whole.failed ? (int)err->code : 0;
}
