#include "daemon/metrics/summary.h"

#include "daemon/metrics/percentiles.h"
#include "protocol/clock.h"
#include "protocol/pack.h"

#include <stdlib.h>

/* Clients can make any number of chains. Past MAX_GROUPS, jobs go to one group with no uid. */
enum { MAX_GROUPS = 1024, TABLE_SIZE = 4 * MAX_GROUPS };

#define OTHER_OPS "(other)"

struct group {
    uint32_t uid;
    uint64_t count, failed, bytes;
    double busy_us;
    struct percentiles percentiles; /* of the jobs that succeeded */
    size_t ops_size;
    char ops[];
};

struct summary {
    size_t count;
    struct group *other;
    struct group *groups[MAX_GROUPS + 1];
    struct group *table[TABLE_SIZE]; /* open addressing */
};

struct summary *summary_create(void)
{
    return calloc(1, sizeof(struct summary));
}

void summary_destroy(struct summary *summary)
{
    for (size_t i = 0; summary && i < summary->count; i++)
        free(summary->groups[i]);
    free(summary);
}

static struct group *add_group(struct summary *summary, struct text ops, uint32_t uid)
{
    struct group *group = calloc(1, sizeof *group + ops.size + 1);
    if (!group)
        return NULL;
    group->uid = uid;
    group->ops_size = ops.size;
    memcpy(group->ops, ops.data, ops.size);
    return summary->groups[summary->count++] = group;
}

static struct group *other_group(struct summary *summary)
{
    if (!summary->other)
        summary->other = add_group(summary, text_of(OTHER_OPS), 0);
    return summary->other;
}

static struct group *find_group(struct summary *summary, struct text ops, uint32_t uid)
{
    size_t hash = text_hash(ops) + uid;
    struct group *group;
    for (; (group = summary->table[hash % TABLE_SIZE]); hash++)
        if (group->uid == uid && group->ops_size == ops.size && memcmp(group->ops, ops.data, ops.size) == 0)
            return group;

    if (summary->count < MAX_GROUPS)
        return summary->table[hash % TABLE_SIZE] = add_group(summary, ops, uid);
    return other_group(summary);
}

bool summary_add(struct summary *summary, const struct summary_job *job)
{
    struct group *group = find_group(summary, job->ops, job->uid);
    if (!group)
        return false;
    group->count++;
    group->failed += job->failed;
    group->bytes += job->bytes;
    group->busy_us += job->busy_us;
    if (!job->failed && job->total_us >= 0 && job->total_us < 1e15)
        percentiles_add(&group->percentiles, (uint64_t)(job->total_us * NS_PER_US + 0.5));
    return true;
}

bool summary_merge(struct summary *summary, const struct summary *part)
{
    for (size_t i = 0; i < part->count; i++) {
        const struct group *from = part->groups[i];
        struct group *group = from == part->other
                                  ? other_group(summary)
                                  : find_group(summary, (struct text){from->ops, from->ops_size}, from->uid);
        if (!group)
            return false;
        group->count += from->count;
        group->failed += from->failed;
        group->bytes += from->bytes;
        group->busy_us += from->busy_us;
        percentiles_merge(&group->percentiles, &from->percentiles);
    }
    return true;
}

static int compare_groups(const void *a, const void *b)
{
    const struct group *left = *(struct group *const *)a, *right = *(struct group *const *)b;
    if (left->busy_us != right->busy_us)
        return left->busy_us > right->busy_us ? -1 : 1;
    int by_ops = strcmp(left->ops, right->ops);
    return by_ops ? by_ops : (left->uid > right->uid) - (left->uid < right->uid);
}

void summary_pack(struct summary *summary, msgpack_packer *packer)
{
    qsort(summary->groups, summary->count, sizeof(struct group *), compare_groups);
    msgpack_pack_array(packer, summary->count);
    for (size_t i = 0; i < summary->count; i++) {
        const struct group *group = summary->groups[i];
        msgpack_pack_map(packer, 8);
        pack_key_string(packer, "ops", group->ops);
        if (group == summary->other)
            pack_key_string(packer, "uid", NULL);
        else
            pack_key_uint(packer, "uid", group->uid);
        pack_key_uint(packer, "count", group->count);
        pack_key_uint(packer, "failed", group->failed);
        pack_key_uint(packer, "bytes", group->bytes);
        pack_key_double(packer, "p50_us", percentiles_us(&group->percentiles, 50));
        pack_key_double(packer, "p99_us", percentiles_us(&group->percentiles, 99));
        pack_key_double(packer, "busy_us", group->busy_us);
    }
}
