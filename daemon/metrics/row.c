#include "daemon/metrics/row.h"

#include <assert.h>

enum { WAITS_BYTES = WAIT_CAUSE_COUNT * sizeof(uint64_t) };

static_assert(sizeof(struct row) + ARRAY_MAX_RANK * sizeof(uint64_t) + 2 * MAX_LABEL_BYTES + MAX_OPS_BYTES +
                      ERROR_MESSAGE_SIZE + MAX_PARAMS_BYTES + WAITS_BYTES + 8 <=
                  MAX_ROW_BYTES,
              "the largest row must fit");

static size_t texts_offset(const struct row *row)
{
    return sizeof *row + (row->rank > 0 ? (size_t)row->rank : 0) * sizeof *row->shape;
}

/* Copies at most `most` bytes, in whole characters, and returns how many. */
static size_t copy_string(char *out, const char *string, size_t most)
{
    if (!string)
        return 0;
    size_t size = strnlen(string, most);
    while (size > 0 && (string[size] & 0xc0) == 0x80)
        size--;
    memcpy(out, string, size);
    return size;
}

static size_t join_ops(char *out, const struct job_record *record)
{
    size_t size = copy_string(out, record->op_count ? record->ops[0] : record->method, MAX_OP_NAME_BYTES);
    for (size_t i = 1; i < record->op_count; i++) {
        out[size++] = '+';
        size += copy_string(out + size, record->ops[i], MAX_OP_NAME_BYTES);
    }
    return size;
}

static bool only_queued_for_turn(const struct job_record *record)
{
    const uint64_t *waits = record->waits_ns;
    return !(waits[WAIT_MEMORY] | waits[WAIT_BUFFER] | waits[WAIT_COMPILE]) &&
           waits[WAIT_TURN] <= record->times.queue_ns;
}

void row_fill(struct row *row, const struct job_record *record)
{
    *row = (struct row){
        .id = record->id,
        .submitted_us = record->submitted_us,
        .bytes_in = record->bytes_in,
        .bytes_out = record->bytes_out,
        .times = record->times,
        .uid = record->uid,
        .pid = record->pid,
        .steps_size = (uint32_t)record->steps.size,
        .stream = (int16_t)record->stream,
        .code = record->error ? record->error->code : ERR_NONE,
        .dtype = record->input ? record->input->dtype : 0,
        .rank = (int8_t)(record->input ? record->input->rank : -1),
        .has_label = record->label != NULL,
    };
    for (int i = 0; record->input && i < record->input->rank; i++)
        row->shape[i] = record->input->shape[i];

    const char *message = record->error ? record->error->message : NULL;
    char *end = (char *)row + texts_offset(row);
    end += row->text_sizes[ROW_CLIENT] = copy_string(end, record->client, MAX_LABEL_BYTES);
    end += row->text_sizes[ROW_LABEL] = copy_string(end, record->label, MAX_LABEL_BYTES);
    end += row->text_sizes[ROW_OPS] = join_ops(end, record);
    end += row->text_sizes[ROW_ERROR] = copy_string(end, message, ERROR_MESSAGE_SIZE - 1);
    if (record->steps.size > 0 && record->steps.size <= MAX_PARAMS_BYTES) {
        row->text_sizes[ROW_STEPS] = (uint16_t)record->steps.size;
        end = mempcpy(end, record->steps.data, record->steps.size);
    }
    if (!only_queued_for_turn(record)) {
        row->text_sizes[ROW_WAITS] = WAITS_BYTES;
        end = mempcpy(end, record->waits_ns, WAITS_BYTES);
    }
    row->size = (uint16_t)((end - (char *)row + 7) & ~7);
}

void row_get_texts(const struct row *row, struct text texts[ROW_TEXT_COUNT])
{
    const char *next = (const char *)row + texts_offset(row);
    for (int i = 0; i < ROW_TEXT_COUNT; i++) {
        texts[i] = (struct text){next, row->text_sizes[i]};
        next += row->text_sizes[i];
    }
}

void row_get_waits(const struct row *row, struct text kept, uint64_t waits_ns[WAIT_CAUSE_COUNT])
{
    memset(waits_ns, 0, WAITS_BYTES);
    memcpy(waits_ns, kept.data, kept.size);
    /* Time in the queue that has no other cause, such as the hand-over to a stream, is a wait for its turn.
     */
    uint64_t explained_ns = 0;
    for (int cause = 0; cause < WAIT_CAUSE_COUNT; cause++)
        explained_ns += waits_ns[cause];
    if (explained_ns < row->times.queue_ns)
        waits_ns[WAIT_TURN] += row->times.queue_ns - explained_ns;
}
