/* A job record flattened into one block, as it waits for the log's writer. */
#pragma once

#include "daemon/metrics/record.h"

/* Longer steps are logged as their size only. The longest expression fits. */
enum { MAX_PARAMS_BYTES = 8192 };

enum { MAX_OP_NAME_BYTES = 31, MAX_OPS_BYTES = MAX_STEPS * (MAX_OP_NAME_BYTES + 1) };

/* ROW_WAITS is empty for a job that waited only in the queue, and only for its turn. */
enum row_text { ROW_CLIENT, ROW_LABEL, ROW_OPS, ROW_ERROR, ROW_STEPS, ROW_WAITS, ROW_TEXT_COUNT };

struct row {
    uint64_t id, submitted_us, bytes_in, bytes_out;
    struct job_times times;
    uint32_t uid;
    int32_t pid;
    uint32_t steps_size; /* as sent */
    uint16_t size;       /* of the whole block; a multiple of 8 */
    uint16_t text_sizes[ROW_TEXT_COUNT];
    int16_t stream;
    uint8_t code, dtype;
    int8_t rank; /* -1 if the input is not known */
    bool has_label;
    uint64_t shape[]; /* followed by the texts, unterminated */
};

enum { MAX_ROW_BYTES = 1536 + MAX_OPS_BYTES + MAX_PARAMS_BYTES };

/* `row` has room for MAX_ROW_BYTES. */
void row_fill(struct row *row, const struct job_record *record);

void row_get_texts(const struct row *row, struct text texts[ROW_TEXT_COUNT]);

/* `kept` is the text ROW_WAITS. */
void row_get_waits(const struct row *row, struct text kept, uint64_t waits_ns[WAIT_CAUSE_COUNT]);
