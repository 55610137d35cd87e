#include "daemon/jobs/plan.h"

#include "daemon/base/basics.h"
#include "kernels/step.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    /* Room for any valid steps: the longest expression in each, and the other parameters. */
    MAX_PACKED_BYTES = MAX_STEPS * (4096 + 256),
    MAX_CACHED_BYTES = 16 << 10,
};

struct packed_steps {
    size_t size;
    char bytes[MAX_PACKED_BYTES];
};

static int append_packed(void *data, const char *bytes, size_t size)
{
    struct packed_steps *packed = data;
    if (size > sizeof packed->bytes - packed->size)
        return -1;
    if (size > 0)
        memcpy(packed->bytes + packed->size, bytes, size);
    packed->size += size;
    return 0;
}

static struct text pack_steps(struct packed_steps *packed, const msgpack_object *steps)
{
    msgpack_packer packer;
    packed->size = 0;
    msgpack_packer_init(&packer, packed, append_packed);
    bool fits = msgpack_pack_object(&packer, *steps) == 0;
    return (struct text){packed->bytes, fits ? packed->size : 0};
}

static unsigned slot_of(struct text packed, const struct array_type *input_types, size_t input_count)
{
    uint64_t hash = text_hash(packed);
    for (size_t i = 0; i < input_count; i++)
        hash = hash * 33 + array_bytes(&input_types[i]);
    /* Sizes are often powers of two, which differ only in their high bits. */
    return (unsigned)(hash * UINT64_C(0x9e3779b97f4a7c15) >> 32) % PLAN_CACHE_SLOTS;
}

static bool plan_matches(const struct plan *plan, struct text packed, const struct array_type *input_types,
                         size_t input_count)
{
    if (plan->packed_bytes != packed.size || plan->input_count != input_count ||
        memcmp(plan->packed, packed.data, packed.size) != 0)
        return false;
    for (size_t i = 0; i < input_count; i++)
        if (plan->input_types[i].dtype != input_types[i].dtype ||
            !array_same_shape(&plan->input_types[i], &input_types[i]))
            return false;
    return true;
}

struct plan *plan_get(struct plan_cache *cache, const msgpack_object *steps,
                      const struct array_type *input_types, size_t input_count)
{
    struct packed_steps room;
    struct text packed = pack_steps(&room, steps);
    unsigned slot = slot_of(packed, input_types, input_count);
    struct plan *plan = cache->slots[slot];
    if (plan && plan_matches(plan, packed, input_types, input_count)) {
        plan->references++;
        return plan;
    }

    uint64_t bytes = sizeof *plan + packed.size;
    if (!(plan = malloc(bytes)))
        return NULL;
    *plan = (struct plan){.references = 1,
                          .slot = slot,
                          .bytes = bytes,
                          .input_count = input_count,
                          .packed_bytes = packed.size};
    memcpy(plan->input_types, input_types, input_count * sizeof *input_types);
    memcpy(plan->packed, packed.data, packed.size);
    for (uint32_t i = 0; i < steps->via.array.size; i++) {
        const struct op *op = op_of_request(&steps->via.array.ptr[i]);
        if (op)
            plan->op_names[plan->op_count++] = op->name;
    }
    return plan;
}

void plan_put(struct plan *plan)
{
    if (!plan || --plan->references > 0)
        return;
    for (size_t i = 0; i < plan->step_count; i++)
        step_release(&plan->steps[i]);
    free(plan->steps);
    free(plan);
}

int plan_make(struct plan *plan, const msgpack_object *steps, const struct target *target, struct error *err)
{
    uint32_t count = steps->via.array.size;
    if (plan->step_count == count)
        return 0;
    if (!(plan->steps = malloc(count * sizeof *plan->steps)))
        return error_host_memory(err);

    const struct array_type *operands[OPERAND_COUNT] = {&plan->input_types[0]};
    for (size_t i = 0; i < plan->input_count; i++)
        operands[OPERAND_SRC + i] = &plan->input_types[i];
    for (; plan->step_count < count; plan->step_count++) {
        struct step *step = &plan->steps[plan->step_count];
        if (step_plan(step, &steps->via.array.ptr[plan->step_count], operands, target, err)) {
            if (count > 1)
                error_format(err, err->code, "step %zu: %s", plan->step_count + 1, err->message);
            return err->code;
        }
        plan->bytes += sizeof *step + malloc_usable_size(step->plan);
        operands[OPERAND_X] = &step->result;
    }
    return 0;
}

void plan_cache_add(struct plan_cache *cache, struct plan *plan)
{
    struct plan **slot = &cache->slots[plan->slot];
    if (*slot == plan || plan->packed_bytes == 0 || plan->bytes > MAX_CACHED_BYTES)
        return;
    plan_put(*slot);
    *slot = plan;
    plan->references++;
}

void plan_cache_clear(struct plan_cache *cache)
{
    for (size_t i = 0; i < PLAN_CACHE_SLOTS; i++) {
        plan_put(cache->slots[i]);
        cache->slots[i] = NULL;
    }
}
