#include "daemon/rpc/reply.h"

#include "daemon/device/batch.h"
#include "daemon/jobs/buffer.h"
#include "daemon/rpc/failed_names.h"
#include "protocol/pack.h"

enum { TYPE_REPLY = 1 };

static void pack_head(msgpack_packer *packer, uint64_t id)
{
    msgpack_pack_array(packer, 4);
    msgpack_pack_int(packer, TYPE_REPLY);
    msgpack_pack_uint64(packer, id);
}

static void pack_error_text(msgpack_packer *packer, const struct error *err)
{
    char text[ERROR_MESSAGE_SIZE + 32];
    snprintf(text, sizeof text, "%s: %s", error_name(err->code), err->message);
    pack_string(packer, text);
}

static void pack_failure(msgpack_packer *packer, uint64_t id, const struct error *err)
{
    pack_head(packer, id);
    msgpack_pack_array(packer, 2);
    msgpack_pack_int(packer, error_kind(err->code));
    pack_error_text(packer, err);
    msgpack_pack_nil(packer);
}

msgpack_packer *reply_begin(struct connection *connection, uint64_t id)
{
    msgpack_packer *packer = &connection->outbox.packer;
    pack_head(packer, id);
    msgpack_pack_nil(packer);
    return packer;
}

void reply_empty(struct connection *connection, uint64_t id)
{
    msgpack_pack_map(reply_begin(connection, id), 0);
    connection_replied(connection);
}

void reply_error(struct connection *connection, uint64_t id, const struct error *err)
{
    pack_failure(&connection->outbox.packer, id, err);
    connection_replied(connection);
}

void reply_refusal(int fd, const struct error *err)
{
    struct outbox outbox;
    struct parcel parcel;
    outbox_init(&outbox, NULL);
    pack_failure(&outbox.packer, 0, err);
    outbox_wrap(&outbox, fd, &parcel);
    parcel_send(&parcel);
    outbox_clear(&outbox);
}

/* For a file, that of its picture. */
static const struct array_type *type_to_tell(const struct job *job)
{
    return job->encodes ? &graph_bounded_step(job->work.graph)->x : &job->work.result;
}

static bool tells_of_failures(const struct work *work)
{
    for (size_t i = 0; i < work->input_count; i++)
        if (work->inputs[i].batch && work->inputs[i].batch->gives_zeros)
            return true;
    return false;
}

static void pack_failures(msgpack_packer *packer, const struct work *work)
{
    size_t count = 0;
    for (size_t i = 0; i < work->input_count; i++)
        count += work->inputs[i].batch ? work->inputs[i].batch->failure_count : 0;
    pack_key_array(packer, "failed", count);
    for (size_t i = 0; i < work->input_count; i++) {
        const struct batch *batch = work->inputs[i].batch;
        for (size_t item = 0; batch && batch->failure_count > 0 && item < batch->count; item++) {
            if (!batch->items[item].failure.code)
                continue;
            msgpack_pack_map(packer, 3);
            pack_key_uint(packer, "input", i);
            pack_key_uint(packer, "item", item);
            pack_string(packer, "error");
            pack_error_text(packer, &batch->items[item].failure);
        }
    }
}

/* These two give what the replies to a job and to its plan have alike, besides the type. */

static size_t count_extras(const struct job *job)
{
    return (size_t)job->encodes + tells_of_failures(&job->work);
}

static void pack_extras(msgpack_packer *packer, const struct job *job)
{
    if (job->encodes)
        pack_key_uint(packer, "length", job->work.result.shape[0]);
    if (tells_of_failures(&job->work))
        pack_failures(packer, &job->work);
}

static void reply_plan(struct connection *connection, const struct job *job)
{
    const struct graph *graph = job->work.graph;
    msgpack_packer *packer = reply_begin(connection, job->request_id);
    bool is_bounded = graph_bounded_step(graph);
    msgpack_pack_map(packer, 3 + is_bounded + count_extras(job));
    pack_array_type(packer, type_to_tell(job));
    if (is_bounded)
        pack_key_bool(packer, "bounded", true);
    pack_extras(packer, job);
    pack_key_array(packer, "steps", job->plan->request.step_count);
    for (size_t i = graph->input_count; i < graph->input_count + job->plan->request.step_count; i++) {
        msgpack_pack_map(packer, 2 + graph->values[i].is_truth);
        pack_array_type(packer, &graph->values[i].type);
        if (graph->values[i].is_truth)
            pack_key_bool(packer, "truth", true);
    }
    connection_replied(connection);
}

static void pack_buffer_key(const struct buffer *buffer, msgpack_packer *packer)
{
    if (buffer->entry.name[0])
        pack_key_string(packer, "buffer", buffer->entry.name);
    else
        pack_key_uint(packer, "buffer", buffer->entry.id);
}

static void pack_buffers(const struct registry *registry, msgpack_packer *packer)
{
    list_for_each(struct buffer, buffer, &registry->entries, entry.link) {
        msgpack_pack_map(packer, 4);
        pack_buffer_key(buffer, packer);
        pack_array_type(packer, &buffer->type);
        pack_key_uint(packer, "bytes", array_bytes(&buffer->type));
    }
}

void reply_buffers(struct connection *connection, uint64_t id, const struct user *owner)
{
    const struct session *session = &connection->session;
    msgpack_packer *packer = reply_begin(connection, id);
    bool own = owner == session->user;
    msgpack_pack_array(packer, (owner ? owner->named_buffers.count : 0) + (own ? session->buffers.count : 0));
    if (owner)
        pack_buffers(&owner->named_buffers, packer);
    if (own)
        pack_buffers(&session->buffers, packer);
    connection_replied(connection);
}

static void pack_time(msgpack_packer *packer, const char *key, uint64_t ns)
{
    pack_key_uint(packer, key, ns / NS_PER_US);
}

static void pack_times(msgpack_packer *packer, const struct job_times *times)
{
    pack_key_map(packer, "times", 5);
    pack_time(packer, "queue_us", times->queue_ns);
    pack_time(packer, "upload_us", times->upload_ns);
    pack_time(packer, "run_us", times->run_ns);
    pack_time(packer, "download_us", times->download_ns);
    pack_time(packer, "total_us", times->total_ns);
}

/* Keys, and 9 bytes at most for each number: two ids, the times and the shape. */
struct opening {
    size_t size;
    char bytes[128 + 9 * (7 + ARRAY_MAX_RANK)];
};

static int opening_append(void *data, const char *bytes, size_t size)
{
    struct opening *opening = data;
    memcpy(opening->bytes + opening->size, bytes, size);
    opening->size += size;
    return 0;
}

/* What every job's reply starts with. Flattened, this is plain stores; on the outbox it would be 30 calls. */
__attribute__((flatten)) static void pack_opening(msgpack_packer *outbox, const struct job *job,
                                                  const struct job_times *times, size_t more_pairs)
{
    struct opening opening;
    opening.size = 0;
    msgpack_packer packer = {&opening, opening_append};
    pack_head(&packer, job->request_id);
    msgpack_pack_nil(&packer);
    msgpack_pack_map(&packer, 4 + more_pairs);
    pack_key_uint(&packer, "job", job->id);
    pack_array_type(&packer, type_to_tell(job));
    pack_times(&packer, times);
    outbox->callback(outbox->data, opening.bytes, opening.size);
}

static void pack_values(msgpack_packer *packer, const struct work *work)
{
    const char *elements = work->result.rank == 0 ? (const char *)&work->value : work->host.memory;
    uint64_t count = array_count(&work->result);
    pack_key_array(packer, "values", count);
    for (uint64_t i = 0; i < count; i++)
        pack_element(packer, work->result.dtype, elements + i * dtype_size(work->result.dtype));
}

static void pack_data(struct outbox *outbox, struct work *work)
{
    pack_string(&outbox->packer, "data");
    msgpack_pack_bin(&outbox->packer, work->bytes_out);
    if (work->result.rank == 0)
        msgpack_pack_bin_body(&outbox->packer, &work->value, work->bytes_out);
    else
        outbox_adopt(outbox, work->host.memory, work->bytes_out);
    work->host.memory = NULL;
}

void reply_job(struct job *job, const struct job_times *times)
{
    struct connection *connection = connection_of(job->session);
    struct work *work = &job->work;
    if (connection->has_all_replies && job->state == JOB_RUNNING)
        return;
    if (job->failed_output)
        failed_names_add(connection, job->failed_output);
    if (work->error.code) {
        reply_error(connection, job->request_id, &work->error);
        return;
    }
    if (job->method == METHOD_PLAN) {
        reply_plan(connection, job);
        return;
    }

    msgpack_packer *packer = &connection->outbox.packer;
    bool scalar = work->result.rank == 0;
    pack_opening(packer, job, times, scalar + (job->out != OUT_REGION) + count_extras(job));
    pack_extras(packer, job);
    if (scalar) {
        pack_string(packer, "value");
        pack_element(packer, work->result.dtype, &work->value);
    }
    if (job->out == OUT_DATA)
        pack_data(&connection->outbox, work);
    else if (job->out == OUT_VALUES)
        pack_values(packer, work);
    else if (job->out == OUT_BUFFER)
        pack_buffer_key(job->output_buffer, packer);
    connection_replied(connection);
}
