#include "client/lib/link.h"

#include "client/lib/types.h"
#include "protocol/clock.h"

#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <unistd.h>

enum { MESSAGE_REQUEST = 0, READ_BYTES = 16 << 10 };

/* No daemon restarts faster than this, so a busy connection need not spend a system call on asking. */
#define TRUSTED_SILENCE_NS NS_PER_MS

uint64_t gj_deadline(int timeout_ms)
{
    return timeout_ms < 0 ? NO_DEADLINE : clock_ns() + (uint64_t)timeout_ms * NS_PER_MS;
}

static bool has_output(const struct gpujob *gpu)
{
    return gpu->sent < gpu->out.size;
}

int gj_link_leave(struct gpujob *gpu, int code)
{
    if (gpu->events.open) {
        gj_events_watch(&gpu->events, gpu->socket, gpu->socket >= 0, has_output(gpu));
        gj_events_signal(&gpu->events, !TAILQ_EMPTY(&gpu->requests.finished));
    }
    return code;
}

static void close_descriptor(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void gj_link_drop(struct gpujob *gpu, const struct error *why)
{
    gj_events_watch(&gpu->events, gpu->socket, false, false);
    close_descriptor(&gpu->socket);
    close_descriptor(&gpu->passing_fd);
    gj_bytes_consume(&gpu->out, gpu->out.size);
    gj_bytes_consume(&gpu->in, gpu->in.size);
    gpu->sent = 0;
    gpu->frame = (struct frame){0};
    for (uint32_t i = 0; i < gpu->requests.capacity; i++) {
        struct request *request = gpu->requests.slots[i];
        if (request && !request->done)
            gj_request_finish(&gpu->requests, request, why);
    }
    gj_blocks_disown(&gpu->blocks);
}

static int report_loss(const struct gpujob *gpu, struct error *err)
{
    return error_set(err, ERR_NO_DAEMON, "the daemon at %s closed the connection",
                     gpu->target.address.sun_path);
}

/* Puts a result where the caller wants it. */
static int deliver(const struct request *request, struct error *err)
{
    struct gpujob_reply *reply = &request->reply->public;
    if (!request->output.wanted)
        return gj_reply_align(request->reply, err);
    if (reply->size > request->output.size)
        return error_set(err, ERR_TOO_LARGE, "the result has %zu bytes; the output has room for %zu",
                         reply->size, request->output.size);
    const void *result = request->output.staged ? request->staging->data : reply->data;
    if (result && reply->size > 0)
        memcpy(request->output.data, result, reply->size);
    reply->data = request->output.data;
    return 0;
}

/* A call that timed out may still have made something, which only this reply names. */
static void discard_outcome(struct gpujob *gpu, const struct gpujob_reply *reply)
{
    const struct gpujob_value *region = gpujob_value_get(reply->result, "region");
    if (region)
        gj_link_post(gpu, "detach", "region", gpujob_value_uint(region));
    if (reply->buffer)
        gj_link_post(gpu, "free", "buffer", reply->buffer);
}

/* A failure ends the connection. */
static int take_reply(struct gpujob *gpu, const char *message, size_t size, struct error *err)
{
    struct reply *reply;
    if (gj_reply_parse(&reply, message, size, err))
        return (int)err->code;
    uint32_t id = reply->public.request;
    struct request *request = gj_request_find(&gpu->requests, id);
    if (!request || request->done) {
        struct gpujob_error refusal;
        if (id == 0 && reply->error && gj_reply_export_error(&refusal, reply))
            error_format(err, (enum error_code)refusal.code, "%s", refusal.message);
        else
            error_format(err, ERR_IO, "the daemon answered request %u, which is not pending", id);
        gj_reply_free(reply);
        return (int)err->code;
    }
    request->reply = reply;
    if (request->owner == OWNER_NONE)
        discard_outcome(gpu, &reply->public);
    bool failed = request->owner != OWNER_NONE && !reply->error && deliver(request, err);
    gj_request_finish(&gpu->requests, request, failed ? err : NULL);
    return 0;
}

static int take_replies(struct gpujob *gpu, struct error *err)
{
    size_t taken = 0;
    while (taken < gpu->in.size) {
        if (frame_scan(&gpu->frame, gpu->in.data + taken, gpu->in.size - taken, err))
            return error_set(err, ERR_IO, "cannot read the daemon's reply: %s", err->message);
        if (!gpu->frame.complete)
            break;
        if (take_reply(gpu, gpu->in.data + taken, gpu->frame.size, err))
            return (int)err->code;
        taken += gpu->frame.size;
        gpu->frame = (struct frame){0};
    }
    gj_bytes_consume(&gpu->in, taken);
    return 0;
}

/* Reads once. False if there was nothing to read yet. */
static bool receive(struct gpujob *gpu)
{
    struct error err;
    size_t missing = gpu->frame.size > gpu->in.size ? gpu->frame.size - gpu->in.size : 0;
    int code = gj_bytes_reserve(&gpu->in, missing + READ_BYTES) ? 0 : gj_out_of_memory(&err);
    if (!code) {
        ssize_t count =
            recv(gpu->socket, gpu->in.data + gpu->in.size, gpu->in.capacity - gpu->in.size, MSG_DONTWAIT);
        if (count < 0 && (errno == EAGAIN || errno == EINTR))
            return false;
        gpu->in.size += count > 0 ? (size_t)count : 0;
        code = count > 0 ? take_replies(gpu, &err) : report_loss(gpu, &err);
    }
    if (code)
        gj_link_drop(gpu, &err);
    return true;
}

static void receive_all(struct gpujob *gpu)
{
    while (gpu->socket >= 0 && receive(gpu))
        continue;
}

static ssize_t write_some(const struct gpujob *gpu)
{
    struct iovec bytes = {gpu->out.data + gpu->sent, gpu->out.size - gpu->sent};
    if (gpu->passing_fd < 0)
        return send(gpu->socket, bytes.iov_base, bytes.iov_len, MSG_DONTWAIT | MSG_NOSIGNAL);
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {
        .msg_iov = &bytes, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    header->cmsg_len = CMSG_LEN(sizeof(int));
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &gpu->passing_fd, sizeof(int));
    return sendmsg(gpu->socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void gj_link_send(struct gpujob *gpu)
{
    if (!has_output(gpu))
        return;
    ssize_t count = write_some(gpu);
    if (count >= 0) {
        close_descriptor(&gpu->passing_fd);
        gpu->sent += (size_t)count;
        /* Moving no more than was sent keeps a long queue's cost linear. */
        if (gpu->sent >= gpu->out.size - gpu->sent) {
            gj_bytes_consume(&gpu->out, gpu->sent);
            gpu->sent = 0;
        }
    } else if (errno != EAGAIN && errno != EINTR) {
        struct error err;
        if (errno == EPIPE || errno == ECONNRESET)
            report_loss(gpu, &err);
        else
            error_format(&err, ERR_IO, "cannot write to the daemon: %s", strerror(errno));
        receive_all(gpu); /* its last replies, or its reason for refusing us */
        if (gpu->socket >= 0)
            gj_link_drop(gpu, &err);
    }
}

/* Sleeps until the socket is ready, and reads. The daemon does not read from a client that does not read. */
static void sleep_and_receive(struct gpujob *gpu, uint64_t now, uint64_t deadline)
{
    /* Not in recv: that is also woken, at the daemon's expense, whenever the daemon reads a request. */
    struct pollfd ready = {.fd = gpu->socket, .events = POLLIN | (has_output(gpu) ? POLLOUT : 0)};
    struct timespec left = {(time_t)((deadline - now) / NS_PER_S), (long)((deadline - now) % NS_PER_S)};
    if (ppoll(&ready, 1, deadline == NO_DEADLINE ? NULL : &left, NULL) > 0 && ready.revents != POLLOUT)
        receive(gpu);
}

static bool has_finished(const struct gpujob *gpu, const struct request *request)
{
    return request ? request->done : !TAILQ_EMPTY(&gpu->requests.finished);
}

struct span {
    uint64_t from, until;
};

/* When to poll in a wait: at once if replies come quickly, or just as one is due if they come steadily. */
static struct span polling_span(const struct gpujob *gpu, uint64_t start)
{
    uint64_t last = gpu->last_wait_ns, earlier = gpu->earlier_wait_ns, spin = gpu->spin_ns;
    uint64_t least = last < earlier ? last : earlier, lead = 4 * spin; /* for a timer's slack, and waking */
    if (last < 2 * spin) /* twice, since a wait that slept also paid for waking */
        return (struct span){start, start + spin};
    if (least < lead + spin || last + earlier - 2 * least >= lead)
        return (struct span){start, start};
    return (struct span){start + least - lead, start + least + spin};
}

bool gj_link_await(struct gpujob *gpu, const struct request *request, uint64_t deadline)
{
    gj_link_send(gpu);
    if (has_finished(gpu, request))
        return true;
    uint64_t start = clock_ns(), now = start;
    struct span polling = polling_span(gpu, start);
    while (gpu->socket >= 0) {
        bool last_try = now >= deadline;
        if (!last_try && (now < polling.from || now >= polling.until))
            sleep_and_receive(gpu, now,
                              now < polling.from && polling.from < deadline ? polling.from : deadline);
        else if (!receive(gpu) && !last_try)
            sched_yield(); /* the daemon may need this core */
        gj_link_send(gpu);
        now = clock_ns();
        if (has_finished(gpu, request)) {
            gpu->heard_ns = now;
            gpu->earlier_wait_ns = gpu->last_wait_ns;
            gpu->last_wait_ns = now - start;
            return true;
        }
        if (last_try)
            break;
    }
    return false;
}

int gj_link_flush(struct gpujob *gpu, uint64_t deadline, struct error *err)
{
    if (!has_output(gpu))
        return 0;
    for (gj_link_send(gpu); has_output(gpu); gj_link_send(gpu)) {
        uint64_t now = clock_ns();
        if (now >= deadline)
            return error_set(err, ERR_TIMEOUT, "the daemon has not read %zu bytes of requests in time",
                             gpu->out.size - gpu->sent);
        sleep_and_receive(gpu, now, deadline);
    }
    return gpu->socket < 0 ? report_loss(gpu, err) : 0;
}

int gj_link_ensure(struct gpujob *gpu, uint64_t deadline, struct error *err)
{
    uint64_t now = clock_ns();
    if (now - gpu->heard_ns > TRUSTED_SILENCE_NS) {
        receive_all(gpu);
        gpu->heard_ns = now;
    }
    if (gpu->socket >= 0)
        return 0;
    int code = gj_dial(&gpu->target, deadline, &gpu->socket, err);
    gpu->heard_ns = clock_ns();
    return code;
}

struct request *gj_link_begin(struct gpujob *gpu, enum request_owner owner, size_t *start)
{
    struct request *request = gj_request_add(&gpu->requests, owner);
    msgpack_packer packer = gj_bytes_packer(&gpu->out);
    *start = gpu->out.size;
    msgpack_pack_array(&packer, 4);
    msgpack_pack_uint8(&packer, MESSAGE_REQUEST);
    msgpack_pack_uint32(&packer, request ? request->id : 0);
    return request;
}

int gj_link_end(struct gpujob *gpu, struct request *request, size_t start, struct error *err)
{
    int code = 0;
    if (!request || gpu->out.failed)
        code = gj_out_of_memory(err);
    else if (gpu->socket < 0)
        code = report_loss(gpu, err);
    else if (gpu->out.size - start > MAX_MESSAGE_BYTES) /* the daemon would hang up */
        code = error_set(err, ERR_TOO_LARGE, "the request has %zu bytes; the limit is %d",
                         gpu->out.size - start, MAX_MESSAGE_BYTES);
    if (code) {
        gpu->out.size = start;
        gpu->out.failed = false;
        if (request)
            gj_request_remove(&gpu->requests, request);
    }
    return code;
}

void gj_link_post(struct gpujob *gpu, const char *method, const char *key, uint64_t value)
{
    size_t start;
    struct error err;
    struct request *request = gj_link_begin(gpu, OWNER_NONE, &start);
    msgpack_packer packer = gj_bytes_packer(&gpu->out);
    pack_key_array(&packer, method, 1);
    msgpack_pack_map(&packer, 1);
    pack_key_uint(&packer, key, value);
    gj_link_end(gpu, request, start, &err);
}
