#include "daemon/jobs/recipe.h"

#include "daemon/base/basics.h"
#include "kernels/step.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    /* Room for any valid steps: the longest expression in each, and the other parameters. */
    MAX_PACKED_BYTES = MAX_STEPS * (4096 + 256),
    MAX_BOOKED_BYTES = 16 << 10,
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
    return (unsigned)(hash * UINT64_C(0x9e3779b97f4a7c15) >> 32) % BOOK_SLOTS;
}

static bool recipe_matches(const struct recipe *recipe, struct text packed,
                           const struct array_type *input_types, size_t input_count)
{
    if (recipe->packed_bytes != packed.size || recipe->input_count != input_count ||
        memcmp(recipe->packed, packed.data, packed.size) != 0)
        return false;
    for (size_t i = 0; i < input_count; i++)
        if (recipe->input_types[i].dtype != input_types[i].dtype ||
            !array_same_shape(&recipe->input_types[i], &input_types[i]))
            return false;
    return true;
}

struct recipe *recipe_get(struct recipe_book *book, const msgpack_object *steps,
                          const struct array_type *input_types, size_t input_count)
{
    struct packed_steps room;
    struct text packed = pack_steps(&room, steps);
    unsigned slot = slot_of(packed, input_types, input_count);
    struct recipe *recipe = book->slots[slot];
    if (recipe && recipe_matches(recipe, packed, input_types, input_count)) {
        recipe->references++;
        return recipe;
    }

    uint64_t bytes = sizeof *recipe + packed.size;
    if (!(recipe = malloc(bytes)))
        return NULL;
    *recipe = (struct recipe){.references = 1,
                              .slot = slot,
                              .bytes = bytes,
                              .input_count = input_count,
                              .packed_bytes = packed.size};
    memcpy(recipe->input_types, input_types, input_count * sizeof *input_types);
    memcpy(recipe->packed, packed.data, packed.size);
    for (uint32_t i = 0; i < steps->via.array.size; i++) {
        const struct op *op = op_of_request(&steps->via.array.ptr[i]);
        if (op)
            recipe->op_names[recipe->op_count++] = op->name;
    }
    return recipe;
}

void recipe_put(struct recipe *recipe)
{
    if (!recipe || --recipe->references > 0)
        return;
    for (size_t i = 0; i < recipe->step_count; i++)
        step_release(&recipe->steps[i]);
    free(recipe->steps);
    free(recipe);
}

int recipe_plan(struct recipe *recipe, const msgpack_object *steps, const struct target *target,
                struct error *err)
{
    uint32_t count = steps->via.array.size;
    if (recipe->step_count == count)
        return 0;
    if (!(recipe->steps = malloc(count * sizeof *recipe->steps)))
        return error_host_memory(err);

    const struct array_type *operands[OPERAND_COUNT] = {&recipe->input_types[0]};
    for (size_t i = 0; i < recipe->input_count; i++)
        operands[OPERAND_SRC + i] = &recipe->input_types[i];
    for (; recipe->step_count < count; recipe->step_count++) {
        struct step *step = &recipe->steps[recipe->step_count];
        if (step_plan(step, &steps->via.array.ptr[recipe->step_count], operands, target, err)) {
            if (count > 1)
                error_format(err, err->code, "step %zu: %s", recipe->step_count + 1, err->message);
            return err->code;
        }
        recipe->bytes += sizeof *step + malloc_usable_size(step->plan);
        operands[OPERAND_X] = &step->result;
    }
    return 0;
}

void recipe_book_add(struct recipe_book *book, struct recipe *recipe)
{
    struct recipe **slot = &book->slots[recipe->slot];
    if (*slot == recipe || recipe->packed_bytes == 0 || recipe->bytes > MAX_BOOKED_BYTES)
        return;
    recipe_put(*slot);
    *slot = recipe;
    recipe->references++;
}

void recipe_book_clear(struct recipe_book *book)
{
    for (size_t i = 0; i < BOOK_SLOTS; i++) {
        recipe_put(book->slots[i]);
        book->slots[i] = NULL;
    }
}
