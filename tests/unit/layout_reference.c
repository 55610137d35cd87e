#include "tests/unit/layout_reference.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define WRITE(chain, ...)                                                                                    \
    snprintf((chain)->text + strlen((chain)->text), sizeof(chain)->text - strlen((chain)->text), __VA_ARGS__)

struct chain chain_start(const struct array *x)
{
    return (struct chain){.result = array_of(x->type.dtype, x->type.rank, x->type.shape, x->data)};
}

/* The result's axis i runs along the old axis `axes[i]`, as `picks[i]` says. */
static void rearrange(struct chain *chain, const int *axes, const struct pick *picks)
{
    struct array old = chain->result;
    uint64_t shape[ARRAY_MAX_RANK] = {0}, size = dtype_size(old.type.dtype);
    for (int i = 0; i < old.type.rank; i++)
        shape[i] = picks[i].count;
    chain->result = array_new(old.type.dtype, old.type.rank, shape);
    for (uint64_t to = 0, count = array_count(&chain->result.type); to < count; to++) {
        uint64_t position[ARRAY_MAX_RANK] = {0}, rest = to, from = 0;
        for (int i = old.type.rank; i-- > 0; rest /= shape[i])
            position[axes[i]] = picks[i].start + (int64_t)(rest % shape[i]) * picks[i].step;
        for (int i = 0; i < old.type.rank; i++)
            from = from * old.type.shape[i] + position[i];
        memcpy((char *)chain->result.data + to * size, (char *)old.data + from * size, size);
    }
    array_free(&old);
}

void chain_slice(struct chain *chain, const struct pick *picks)
{
    WRITE(chain, "%sslice index=", *chain->text ? ";" : "");
    for (const struct pick *pick = picks; pick < picks + chain->result.type.rank; pick++) {
        int64_t stop = pick->start + pick->count * pick->step;
        WRITE(chain, stop < 0 ? "%" PRId64 ":" : "%" PRId64 ":%" PRId64, pick->start, stop);
        WRITE(chain, ":%" PRId64 ",", pick->step);
    }
    rearrange(chain, (int[]){0, 1, 2, 3, 4, 5, 6, 7}, picks);
}

void chain_transpose(struct chain *chain, const int *axes)
{
    struct pick picks[ARRAY_MAX_RANK];
    WRITE(chain, "%stranspose axes=", *chain->text ? ";" : "");
    for (int i = 0; i < chain->result.type.rank; i++) {
        WRITE(chain, "%s%d", i ? "," : "", axes[i]);
        picks[i] = (struct pick){0, (int64_t)chain->result.type.shape[axes[i]], 1};
    }
    rearrange(chain, axes, picks);
}

void chain_reshape(struct chain *chain, int rank, const uint64_t *shape)
{
    WRITE(chain, "%sreshape shape=", *chain->text ? ";" : "");
    for (int i = 0; i < rank; i++)
        WRITE(chain, "%s%" PRIu64, i ? "," : "", chain->result.type.shape[i] = shape[i]);
    chain->result.type.rank = rank;
}

static struct pick random_pick(int64_t size)
{
    int64_t step = random_below(4) ? 1 : 2 + (int64_t)random_below(2),
            cut = random_below(2) ? 0 : size / 4 + 1;
    int64_t start = (int64_t)random_below(cut + 1) % size, end = size - (int64_t)random_below(cut + 1);
    int64_t count = end > start ? (end - start - 1) / step + 1 : 1;
    return random_below(3) ? (struct pick){start, count, step}
                           : (struct pick){start + (count - 1) * step, count, -step};
}

/* Joins two neighbouring axes, or splits one. */
static void reshape_randomly(struct chain *chain)
{
    struct array_type type = chain->result.type;
    int axis = (int)random_below(type.rank);
    uint64_t *at = type.shape + axis, factor = 2 + random_below(15);
    if (axis + 1 < type.rank && (type.rank > 4 || random_below(2))) {
        at[0] *= at[1];
        memmove(at + 1, at + 2, (size_t)(--type.rank - axis - 1) * sizeof *at);
    } else if (type.rank < ARRAY_MAX_RANK) {
        while (*at % factor)
            factor--;
        memmove(at + 1, at, (size_t)(type.rank++ - axis) * sizeof *at);
        at[0] /= factor, at[1] = factor;
    }
    chain_reshape(chain, type.rank, type.shape);
}

void chain_add_random(struct chain *chain)
{
    struct pick picks[ARRAY_MAX_RANK] = {0};
    int axes[ARRAY_MAX_RANK] = {0};
    for (int i = 0; i < chain->result.type.rank; i++) {
        int other = (int)random_below(i + 1);
        axes[i] = axes[other], axes[other] = i;
        picks[i] = random_pick((int64_t)chain->result.type.shape[i]);
    }
    uint64_t kind = random_below(5);
    if (kind < 2)
        chain_slice(chain, picks);
    else if (kind < 4)
        chain_transpose(chain, axes);
    else
        reshape_randomly(chain);
}
