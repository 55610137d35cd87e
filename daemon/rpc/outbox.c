#include "daemon/rpc/outbox.h"

#include "daemon/base/basics.h"
#include "daemon/base/stock.h"

#include <errno.h>

enum { FIRST_CHUNK_BYTES = 960, CHUNK_BYTES = 8192, LEAST_ADOPTED_BYTES = 2048 };

struct chunk {
    struct list link;
    char *data; /* `own`, or an adopted block */
    size_t sent, size, capacity;
    char own[];
};

static struct chunk *chunk_add(struct outbox *outbox, void *block, size_t capacity)
{
    struct chunk *chunk = stock_take(sizeof *chunk + (block ? 0 : capacity));
    if (!chunk) {
        outbox->broken = true;
        return NULL;
    }
    *chunk = (struct chunk){
        .data = block ? block : chunk->own, .size = block ? capacity : 0, .capacity = capacity};
    list_append(&outbox->chunks, &chunk->link);
    outbox->bytes += capacity;
    return chunk;
}

static void chunk_free(struct outbox *outbox, struct chunk *chunk)
{
    list_remove(&chunk->link);
    outbox->bytes -= chunk->capacity;
    bool is_adopted = chunk->data != chunk->own;
    if (is_adopted)
        errand_free(outbox->housekeeping, chunk->data, chunk->capacity);
    stock_give(chunk, sizeof *chunk + (is_adopted ? 0 : chunk->capacity));
}

static int append(void *data, const char *bytes, size_t size)
{
    struct outbox *outbox = data;
    struct chunk *last = container_of(outbox->chunks.prev, struct chunk, link);
    if (size == 0)
        return 0;
    if (outbox_is_empty(outbox) || last->data != last->own)
        last = chunk_add(outbox, NULL, MAX(size, FIRST_CHUNK_BYTES));
    else if (last->capacity - last->size < size)
        last = chunk_add(outbox, NULL, MAX(size, CHUNK_BYTES));
    if (!last)
        return -1;
    memcpy(last->data + last->size, bytes, size);
    last->size += size;
    return 0;
}

void outbox_init(struct outbox *outbox, struct errand_queue *housekeeping)
{
    *outbox = (struct outbox){.housekeeping = housekeeping};
    list_init(&outbox->chunks);
    msgpack_packer_init(&outbox->packer, outbox, append);
}

void outbox_clear(struct outbox *outbox)
{
    list_for_each_safe(struct chunk, chunk, &outbox->chunks, link)
        chunk_free(outbox, chunk);
}

void outbox_adopt(struct outbox *outbox, void *block, size_t bytes)
{
    if (bytes < LEAST_ADOPTED_BYTES)
        append(outbox, block, bytes);
    else if (chunk_add(outbox, block, bytes))
        return;
    stock_give(block, bytes);
}

void outbox_wrap(const struct outbox *outbox, int fd, struct parcel *parcel)
{
    parcel->fd = outbox->broken ? -1 : fd;
    parcel->part_count = 0;
    list_for_each(struct chunk, chunk, &outbox->chunks, link) {
        parcel->parts[parcel->part_count++] =
            (struct iovec){chunk->data + chunk->sent, chunk->size - chunk->sent};
        if (parcel->part_count == PARCEL_PARTS)
            break;
    }
}

void parcel_send(struct parcel *parcel)
{
    struct msghdr message = {.msg_iov = parcel->parts, .msg_iovlen = parcel->part_count};
    parcel->sent = sendmsg(parcel->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (parcel->sent < 0 && (errno == EAGAIN || errno == EINTR))
        parcel->sent = 0;
}

void outbox_settle(struct outbox *outbox, const struct parcel *parcel)
{
    size_t left = (size_t)MAX(parcel->sent, 0);
    list_for_each_safe(struct chunk, chunk, &outbox->chunks, link) {
        size_t part = MIN(left, chunk->size - chunk->sent);
        chunk->sent += part;
        left -= part;
        if (chunk->sent < chunk->size)
            break;
        chunk_free(outbox, chunk);
    }
}
