/* Copies between the host and the GPU. */
#include "daemon/device/cuda.h"
#include "daemon/device/cuda_copy_kernel.h"

/* A copy engine turns to another stream only when this one runs dry, so a long copy lets it run dry this
 * often. A 4K frame goes in one turn. */
#define TURN_BYTES (32 * MIB)

static int enqueue_copy(struct cuda_stream *stream, enum direction direction, void *device, void *host,
                        size_t bytes, struct error *err)
{
    void *to = direction == TO_DEVICE ? device : host, *from = direction == TO_DEVICE ? host : device;
    enum cudaMemcpyKind kind = direction == TO_DEVICE ? cudaMemcpyHostToDevice : cudaMemcpyDeviceToHost;
    /* A kernel that reads mapped memory does not queue behind other streams' copies. */
    cudaError_t status = stream->base.express ? copy_kernel_launch(to, from, bytes, stream->handle)
                                              : cudaMemcpyAsync(to, from, bytes, kind, stream->handle);
    return cuda_check(status, "copying", err);
}

static int transfer_pinned(struct cuda_stream *stream, enum direction direction, char *memory,
                           const struct host_span *host, struct error *err)
{
    for (uint64_t at = 0; at < host->bytes;) {
        if (stream_check_wanted(&stream->base, err))
            return err->code;
        for (uint64_t turn_end = MIN(host->bytes, at + TURN_BYTES); at < turn_end;) {
            size_t bytes = MIN(host->bytes - at, PIN_PIECE_BYTES - (host->offset + at) % PIN_PIECE_BYTES);
            if (enqueue_copy(stream, direction, memory + at, host->memory + at, bytes, err))
                return err->code;
            at += bytes;
        }
        if (cuda_stream_wait(stream, stream->copied[0], 0, err))
            return err->code;
    }
    return 0;
}

/* While one copier waits for the link, the others fill or drain their own slots of the ring. */
static int stage_piece(const struct piece *piece, struct error *err)
{
    struct cuda_stream *stream = cuda_stream_of(piece->stream);
    char *slot = stream->ring + piece->slot * COPY_PIECE_BYTES;
    cuda_enter(piece->stream->device);
    if ((piece->direction == TO_DEVICE && span_read(piece->host, piece->at, slot, piece->bytes, err)) ||
        enqueue_copy(stream, piece->direction, piece->memory, slot, piece->bytes, err) ||
        cuda_stream_wait(stream, stream->copied[piece->slot], 0, err))
        return err->code;
    return piece->direction == TO_HOST ? span_write(piece->host, piece->at, slot, piece->bytes, err) : 0;
}

int cuda_transfer(struct stream *stream, enum direction direction, void *memory, const struct host_span *host,
                  struct error *err)
{
    cuda_enter(stream->device);
    if (host->pinned && !stream->express)
        return transfer_pinned(cuda_stream_of(stream), direction, memory, host, err);
    return stream_copy_pieces(stream, direction, memory, host, stage_piece, err);
}

int cuda_duplicate(struct stream *base, void *to, const void *from, uint64_t bytes, struct error *err)
{
    struct cuda_stream *stream = cuda_stream_of(base);
    cuda_enter(base->device);
    if (cuda_check(copy_kernel_launch(to, from, bytes, stream->handle), "copying", err))
        return err->code;
    return cuda_stream_wait(stream, stream->copied[0], bytes, err);
}
