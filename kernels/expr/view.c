/* Programs that only move elements, and which way a program's arrays lie. */
#include "kernels/expr/schedule.h"

/* Elements further apart than this share no sector of memory, whichever way they are read. */
enum { NEAR_BYTES = 32, MAX_VIEW_INSTRUCTIONS = 8 * ARRAY_MAX_RANK };

int expr_plan_view(struct expr *expr, const struct view *view, struct error *err)
{
    uint64_t count = array_count(&view->type);
    struct affine address = {.offset = count > 0 ? view->offset : 0};
    for (int axis = 0; axis < view->type.rank; axis++) {
        struct affine position = affine_of_axis(&view->type, axis);
        affine_add(&address, &position, view->strides[axis]); /* always fits, as it lies within an array */
    }
    expr->type = view->type;

    struct builder builder;
    bool planned = builder_start(&builder, MAX_VIEW_INSTRUCTIONS, count) &&
                   expr_schedule(expr, &builder,
                                 builder_read(&builder, view->value, view->type.dtype, &address), NO_TABLE);
    free(builder.code);
    return planned ? 0 : error_plan_memory(err);
}

static struct digit crosswise_digit(const struct affine *address, size_t element_size)
{
    const struct term *inner = NULL, *nearest = NULL;
    for (const struct term *term = address->terms; term < address->terms + address->count; term++) {
        if (term->digit.stride * term->digit.size <= MAX_CHANNELS)
            continue;
        inner = inner ? inner : term;
        nearest = nearest && llabs(nearest->scale) <= llabs(term->scale) ? nearest : term;
    }
    bool is_crosswise = nearest != inner && llabs(nearest->scale) * element_size <= NEAR_BYTES;
    return is_crosswise ? nearest->digit : (struct digit){0};
}

struct digit expr_crosswise_digit(const struct expr *expr)
{
    struct digit digit = {0};
    struct affine address;
    for (const struct instruction *at = expr->code; at < expr->code + expr->length && digit.size == 0; at++)
        if (at->opcode == OP_GATHER &&
            affine_of_instruction(expr->code, expr->digits, at->inputs[0], &address))
            digit = crosswise_digit(&address, dtype_size(at->dtype));
    return digit;
}
