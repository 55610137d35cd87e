#include "kernels/step.h"

#include "kernels/param.h"
#include "protocol/pack.h"
#include "protocol/unpack.h"

#include <stdlib.h>

#define OP(name) extern const struct op name##_op;
#include "kernels/ops.def"
#undef OP

const struct op *const op_table[] = {
#define OP(name) &name##_op,
#include "kernels/ops.def"
#undef OP
    NULL,
};

enum { OP_COUNT = sizeof op_table / sizeof(void *) - 1 };

static size_t param_count(const struct op *op)
{
    size_t count = 0;
    while (count < OP_MAX_PARAMS && op->params[count].name)
        count++;
    return count;
}

const struct op *op_of_request(const msgpack_object *request)
{
    struct text name;
    if (!unpack_text(unpack_find(request, "op"), &name))
        return NULL;
    for (const struct op *const *op = op_table; *op; op++)
        if (text_is(name, (*op)->name) || ((*op)->alias && text_is(name, (*op)->alias)))
            return *op;
    return NULL;
}

static int refuse_unknown_op(const msgpack_object *request, struct error *err)
{
    char found[VALUE_TEXT_SIZE];
    if (request->type != MSGPACK_OBJECT_MAP)
        return error_set(err, ERR_BAD_OP, "a step is %s; it must be a map such as {op: \"blur\"}",
                         unpack_describe(found, request));
    const char *names[OP_COUNT + 1] = {NULL};
    for (size_t i = 0; op_table[i]; i++)
        names[i] = op_table[i]->name;
    unpack_format_choices(err, "op", unpack_find(request, "op"), names);
    return (int)(err->code = ERR_BAD_OP);
}

static int read_params(const struct op *op, const msgpack_object *request, struct param_value *values,
                       struct error *err)
{
    const char *keys[OP_MAX_PARAMS + 2] = {"op"};
    const msgpack_object *fields[OP_MAX_PARAMS + 1];
    size_t count = param_count(op);
    for (size_t i = 0; i < count; i++)
        keys[i + 1] = op->params[i].name;

    int failed = unpack_fields(request, "the step", keys, fields, err);
    for (size_t i = 0; i < count && !failed; i++)
        failed = param_read(&op->params[i], fields[i + 1], &values[i], err);
    if (failed)
        err->code = ERR_BAD_OP;
    return failed;
}

int step_plan(struct step *step, const msgpack_object *request, const struct array_type *const *operands,
              const struct target *target, struct error *err)
{
    const struct op *op = op_of_request(request);
    if (!op)
        return refuse_unknown_op(request, err);

    struct param_value values[OP_MAX_PARAMS];
    *step = (struct step){.op = op, .x = *operands[OPERAND_X]};
    if (read_params(op, request, values, err) || op->plan(step, values, operands, target, err) ||
        array_check(&step->result, err)) {
        step_release(step);
        error_format(err, err->code, "%s: %s", op->name, err->message);
        return err->code;
    }
    if (step->cost == 0)
        step->cost = array_bytes(&step->x) + array_bytes(&step->result);
    return 0;
}

void *step_allocate_plan(struct step *step, size_t size, struct error *err)
{
    step->plan = calloc(1, size);
    if (!step->plan)
        error_format(err, ERR_NO_MEMORY, "the daemon is out of host memory");
    return step->plan;
}

void step_release(struct step *step)
{
    if (step->plan && step->op->release)
        step->op->release(step);
    free(step->plan);
    step->plan = NULL;
}

void op_table_pack(msgpack_packer *packer)
{
    msgpack_pack_array(packer, OP_COUNT);
    for (const struct op *const *entry = op_table; *entry; entry++) {
        const struct op *op = *entry;
        msgpack_pack_map(packer, 4);
        pack_key_string(packer, "name", op->name);
        pack_key_string(packer, "alias", op->alias);
        pack_key_string(packer, "summary", op->summary);
        pack_key_array(packer, "params", param_count(op));
        for (size_t i = 0; i < param_count(op); i++)
            param_pack(&op->params[i], packer);
    }
}
