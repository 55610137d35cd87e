#include "kernels/expr/access.h"

#include "kernels/expr/token.h"

/* A list this short is a chain of choices among numbers, and so is not compiled in. */
enum { MAX_CHOSEN_ITEMS = 8 };

static int check_index(const struct node *node, struct value index, struct error *err)
{
    if (index.kind == KIND_REAL)
        return error_at(err, node->column, "an index of %.*s is a float; make it an integer with int() or //",
                        TEXT_ARG(node->spelling));
    if (index.origin == FROM_NUMBER && index.range.low < 0)
        return error_at(err, node->column,
                        "%.*s has the index %lld, which would be clamped to 0; to count from the end, use a "
                        "size such as n0 - 1, or a slice step",
                        TEXT_ARG(node->spelling), (long long)index.range.low);
    return 0;
}

/* The last that is done to an index, so that no arithmetic can take it outside its axis. */
static struct value clamp_index(struct builder *builder, struct value index, uint64_t size)
{
    index.kind = kind_common(index.kind, KIND_SIGNED);
    if (index.range.low < 0)
        index = lower_binary(builder, OP_MAX, index.kind, index, lower_constant(0));
    if (index.range.high >= size)
        index = lower_binary(builder, OP_MIN, index.kind, index, lower_integer(size - 1));
    enum dtype dtype = size - 1 <= INT32_MAX ? DTYPE_I32 : DTYPE_I64;
    return value_of(KIND_SIGNED, lower_cast(builder, index, dtype), (struct range){0, size - 1});
}

static int check_indices(const struct node *node, const struct array_type *array, const struct value *in,
                         struct error *err)
{
    char shape[SHAPE_TEXT_SIZE];
    if (node->arity != (unsigned)array->rank)
        return error_at(err, node->column, "%.*s has the shape %s, so it takes %d %s, not %u",
                        TEXT_ARG(node->spelling), shape_format(shape, array), array->rank,
                        array->rank == 1 ? "index" : "indices", node->arity);
    if (array_count(array) == 0)
        return error_at(err, node->column, "%.*s has the shape %s, and an empty array cannot be indexed",
                        TEXT_ARG(node->spelling), shape_format(shape, array));
    for (unsigned axis = 0; axis < node->arity; axis++)
        if (check_index(node, in[axis], err))
            return ERR_BAD_OP;
    return 0;
}

static unsigned read_indexed(struct builder *builder, unsigned value, const struct array_type *array,
                             const struct value *indices)
{
    struct affine plain = {0}; /* of the indices that are sums of digits */
    struct value rest = {0};
    bool has_rest = false;
    uint64_t stride = array_count(array);
    for (int axis = 0; axis < array->rank; axis++) {
        stride /= array->shape[axis];
        struct value index = clamp_index(builder, indices[axis], array->shape[axis]);
        struct affine part, sum = plain;
        if (affine_of_instruction(builder->code, builder->digits, index.instruction, &part) &&
            affine_add(&sum, &part, (int64_t)stride)) {
            plain = sum;
            continue;
        }
        if (stride > 1)
            index = lower_binary(builder, OP_MULTIPLY, KIND_SIGNED, index,
                                 (stride <= MAX_CHANNELS ? lower_constant : lower_integer)(stride));
        rest = has_rest ? lower_binary(builder, OP_ADD, KIND_SIGNED, rest, index) : index;
        has_rest = true;
    }
    if (!has_rest)
        return builder_read(builder, value, array->dtype, &plain);
    if (plain.count > 0 || plain.offset != 0)
        rest = lower_binary(builder, OP_ADD, KIND_SIGNED, rest, lower_affine(builder, &plain));
    return builder_append(builder, (struct instruction){OP_GATHER, array->dtype, 1,
                                                        .inputs = {rest.instruction}, .immediate = value});
}

static struct affine broadcast_address(const struct array_type *shape, const struct array_type *array)
{
    struct affine address = {0};
    int64_t stride = 1;
    for (int back = 1; back <= array->rank; stride *= (int64_t)array->shape[array->rank - back++]) {
        struct affine position = affine_of_axis(shape, shape->rank - back);
        if (array->shape[array->rank - back] > 1)
            affine_add(&address, &position, stride); /* always fits, as it lies within an array */
    }
    return address;
}

int access_array(struct builder *builder, const struct array_type *shape, const struct node *node,
                 const struct array_type *array, const struct value *in, struct value *result,
                 struct error *err)
{
    if (node->arity == 0) {
        struct affine address = broadcast_address(shape, array);
        *result = value_in(array->dtype, builder_read(builder, node->value, array->dtype, &address));
        return 0;
    }
    if (check_indices(node, array, in, err))
        return ERR_BAD_OP;
    *result = value_in(array->dtype, read_indexed(builder, node->value, array, in));
    return 0;
}

static struct value choose_item(struct builder *builder, enum kind kind, const struct value *items,
                                unsigned count, struct value index)
{
    struct value chosen = items[0];
    if (count == 1)
        return lower_select(builder, kind, lower_constant(1), chosen, chosen);
    for (unsigned i = 1; i < count; i++)
        chosen = lower_select(builder, kind, lower_compare(builder, OP_EQUAL, index, lower_constant(i)),
                              items[i], chosen);
    return chosen;
}

static struct value look_up_item(struct builder *builder, enum kind kind, const struct value *items,
                                 unsigned count, struct value index)
{
    struct range range = items[0].range;
    for (unsigned i = 1; i < count; i++)
        range = range_of_result(OP_SELECT, range, items[i].range);
    enum dtype dtype = working_dtype(builder, kind, range, range, range);
    uint64_t literals[EXPR_MAX_LIST];
    for (unsigned i = 0; i < count; i++)
        literals[i] = literal_bits(items[i], dtype);
    struct instruction instruction = {OP_LIST, dtype, 1, .inputs = {index.instruction},
                                      .immediate = builder_add_literals(builder, literals, count)};
    unsigned item = builder_append(builder, instruction);
    return kind == KIND_SIGNED ? value_of(kind, item, range) : value_in(dtype, item);
}

int access_list(struct builder *builder, const struct array_type *shape, const struct node *node,
                const struct value *in, struct value *result, struct error *err)
{
    enum kind kind = KIND_SIGNED;
    for (unsigned i = 0; i < node->items; i++) {
        if (in[i].origin != FROM_NUMBER)
            return error_at(err, node->column, "item %u of the list is not a plain number", i + 1);
        kind = kind_common(kind, in[i].kind);
    }
    bool is_indexed = node->arity > node->items;
    if (node->arity > node->items + 1)
        return error_at(err, node->column, "a list takes 1 index, not %u", node->arity - node->items);
    if (is_indexed && check_index(node, in[node->items], err))
        return ERR_BAD_OP;

    struct affine position = is_indexed
                                 ? (struct affine){0}
                                 : broadcast_address(shape, &(struct array_type){.rank = 1, {node->items}});
    struct value index =
        is_indexed ? clamp_index(builder, in[node->items], node->items) : lower_affine(builder, &position);
    *result =
        (node->items <= MAX_CHOSEN_ITEMS ? choose_item : look_up_item)(builder, kind, in, node->items, index);
    return 0;
}

int access_axis(struct builder *builder, const struct array_type *shape, const struct node *node,
                struct value *result, struct error *err)
{
    char text[SHAPE_TEXT_SIZE];
    int axis = node->axis;
    if (node->is_of_image && (shape->rank < 2 || shape->rank > 4))
        return error_at(err, node->column,
                        "%.*s needs an image, which is [H,W], [H,W,C] or [N,H,W,C], not %s",
                        TEXT_ARG(node->spelling), shape_format(text, shape));
    if (node->is_of_image)
        axis += shape->rank == 4;
    else if (axis >= shape->rank)
        return error_at(err, node->column, "%.*s needs %d ax%cs, and the shape is %s",
                        TEXT_ARG(node->spelling), axis + 1, axis ? 'e' : 'i', shape_format(text, shape));

    if (node->rule == RULE_SIZE) {
        /* Not a literal, which would change what ** gives. */
        struct value size = lower_integer(axis == ALL_AXES ? array_count(shape) : shape->shape[axis]);
        *result = value_of(
            KIND_SIGNED, lower_cast(builder, size, range_fits(size.range, DTYPE_I32) ? DTYPE_I32 : DTYPE_I64),
            size.range);
        return 0;
    }
    struct affine position = axis == ALL_AXES     ? affine_of_digit((struct digit){1, array_count(shape)})
                             : axis < shape->rank ? affine_of_axis(shape, axis)
                                                  : (struct affine){0};
    *result = lower_affine(builder, &position);
    return 0;
}
