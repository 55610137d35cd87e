#include "daemon/metrics/counters.h"

#include "daemon/metrics/percentiles.h"
#include "protocol/clock.h"
#include "protocol/pack.h"

#include <stdio.h>
#include <stdlib.h>

static const uint32_t bounds_us[] = {10,    30,     100,    300,     1000,    3000,    10000,
                                     30000, 100000, 300000, 1000000, 3000000, 10000000};

enum { BOUND_COUNT = sizeof bounds_us / sizeof *bounds_us, MAX_COUNTED_OPS = 64 };

/* Coarse enough to send whole with every status. */
struct histogram {
    uint64_t sum_ns;
    uint64_t counts[BOUND_COUNT + 1];
};

struct op_counters {
    char name[32];
    uint64_t count, failed;
    /* Of the jobs that succeeded: a refusal's time says nothing about the op. */
    struct histogram total, queue;
    struct percentiles percentiles;
};

struct counters {
    uint64_t done, failed, cancelled;
    uint64_t bytes_in, bytes_out;
    size_t op_count;
    struct op_counters ops[MAX_COUNTED_OPS];
};

struct counters *counters_create(void)
{
    return calloc(1, sizeof(struct counters));
}

void counters_destroy(struct counters *counters)
{
    free(counters);
}

static void histogram_add(struct histogram *histogram, uint64_t ns)
{
    size_t bucket = 0;
    while (bucket < BOUND_COUNT && ns > bounds_us[bucket] * NS_PER_US)
        bucket++;
    histogram->counts[bucket]++;
    histogram->sum_ns += ns;
}

/* Adds the op if it is new. NULL if there is no room. */
static struct op_counters *find_op(struct counters *counters, const char *name)
{
    for (struct op_counters *op = counters->ops; op < counters->ops + counters->op_count; op++)
        if (op->name[0] == name[0] && strncmp(op->name, name, sizeof op->name - 1) == 0)
            return op;
    if (counters->op_count == MAX_COUNTED_OPS)
        return NULL;
    struct op_counters *op = &counters->ops[counters->op_count++];
    snprintf(op->name, sizeof op->name, "%s", name);
    return op;
}

static void op_add(struct op_counters *op, const struct job_record *record)
{
    op->count++;
    if (record->error) {
        op->failed++;
        return;
    }
    histogram_add(&op->total, record->times.total_ns);
    histogram_add(&op->queue, record->times.queue_ns);
    percentiles_add(&op->percentiles, record->times.total_ns);
}

void counters_add(struct counters *counters, const struct job_record *record)
{
    if (!record->error)
        counters->done++;
    else if (record->error->code == ERR_CANCELLED)
        counters->cancelled++;
    else
        counters->failed++;
    counters->bytes_in += record->bytes_in;
    counters->bytes_out += record->bytes_out;

    /* A chain counts once under each of its ops, which keeps the names few whatever clients send. */
    const char *const *names = record->op_count ? record->ops : &record->method;
    size_t name_count = record->op_count ? record->op_count : 1;
    uint64_t counted = 0;
    for (size_t i = 0; i < name_count; i++) {
        struct op_counters *op = find_op(counters, names[i]);
        if (!op)
            continue;
        uint64_t bit = UINT64_C(1) << (op - counters->ops);
        if (bit & ~counted)
            op_add(op, record);
        counted |= bit;
    }
}

void counters_pack_jobs(const struct counters *counters, uint64_t queued, uint64_t running,
                        msgpack_packer *packer)
{
    msgpack_pack_map(packer, 7);
    pack_key_uint(packer, "queued", queued);
    pack_key_uint(packer, "running", running);
    pack_key_uint(packer, "done", counters->done);
    pack_key_uint(packer, "failed", counters->failed);
    pack_key_uint(packer, "cancelled", counters->cancelled);
    pack_key_uint(packer, "bytes_in", counters->bytes_in);
    pack_key_uint(packer, "bytes_out", counters->bytes_out);
}

static void pack_histogram(msgpack_packer *packer, const char *key, const struct histogram *histogram)
{
    pack_key_map(packer, key, 3);
    pack_key_double(packer, "sum_us", (double)histogram->sum_ns / NS_PER_US);
    pack_key_array(packer, "bounds_us", BOUND_COUNT);
    for (size_t i = 0; i < BOUND_COUNT; i++)
        msgpack_pack_uint32(packer, bounds_us[i]);
    pack_key_array(packer, "counts", BOUND_COUNT + 1);
    for (size_t i = 0; i <= BOUND_COUNT; i++)
        msgpack_pack_uint64(packer, histogram->counts[i]);
}

void counters_pack_ops(const struct counters *counters, msgpack_packer *packer)
{
    msgpack_pack_map(packer, counters->op_count);
    for (const struct op_counters *op = counters->ops; op < counters->ops + counters->op_count; op++) {
        pack_key_map(packer, op->name, 6);
        pack_key_uint(packer, "count", op->count);
        pack_key_uint(packer, "failed", op->failed);
        pack_key_double(packer, "p50_us", percentiles_us(&op->percentiles, 50));
        pack_key_double(packer, "p99_us", percentiles_us(&op->percentiles, 99));
        pack_histogram(packer, "total_histogram", &op->total);
        pack_histogram(packer, "queue_histogram", &op->queue);
    }
}
