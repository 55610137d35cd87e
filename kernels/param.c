#include "kernels/param.h"

#include "protocol/pack.h"
#include "protocol/unpack.h"

#include <stdio.h>
#include <stdlib.h>

static struct param_value fallback_of(const struct param *param)
{
    struct param_value value = {.choice = -1};
    if (!param->fallback)
        return value;
    value.string = text_of(param->fallback);
    if (param->choices)
        value.choice = text_find(value.string, param->choices);
    else if (param->type == PARAM_INT)
        value.integer = strtoll(param->fallback, NULL, 10);
    else if (param->type == PARAM_FLOAT)
        value.real = strtod(param->fallback, NULL);
    return value;
}

/* False for NaN. */
static bool in_range(const struct param *param, double number)
{
    return (param->above_min ? number > param->min : number >= param->min) && number <= param->max;
}

static bool read_list(const struct param *param, const msgpack_object_array *list, struct param_value *value)
{
    value->choice = -1;
    if (list->size != PARAM_LIST_SIZE)
        return false;
    for (int i = 0; i < PARAM_LIST_SIZE; i++)
        if (!unpack_double(&list->ptr[i], &value->list[i]) || !in_range(param, value->list[i]))
            return false;
    return true;
}

static bool read_given(const struct param *param, const msgpack_object *given, struct param_value *value)
{
    switch (param->type) {
    case PARAM_INT:
        return unpack_int(given, &value->integer) && in_range(param, (double)value->integer);
    case PARAM_FLOAT:
        return unpack_double(given, &value->real) && in_range(param, value->real);
    case PARAM_BOOL:
        return unpack_bool(given, &value->flag);
    case PARAM_STRING:
        return unpack_text(given, &value->string);
    case PARAM_CHOICE:
    case PARAM_CHOICE_OR_FLOATS:
        if (param->type == PARAM_CHOICE_OR_FLOATS && given->type == MSGPACK_OBJECT_ARRAY)
            return read_list(param, &given->via.array, value);
        value->choice = unpack_text(given, &value->string) ? text_find(value->string, param->choices) : -1;
        return value->choice >= 0;
    }
    return false;
}

static void describe_wanted(char *out, size_t size, const struct param *param)
{
    char range[64], choices[160] = "";
    snprintf(range, sizeof range, param->above_min ? "above %g, up to %g" : "from %g to %g", param->min,
             param->max);
    if (param->choices)
        text_join(choices, sizeof choices, param->choices);
    switch (param->type) {
    case PARAM_INT:
    case PARAM_FLOAT:
        snprintf(out, size, "%s %s", param->type == PARAM_INT ? "an integer" : "a number", range);
        break;
    case PARAM_BOOL:
    case PARAM_STRING:
        snprintf(out, size, "%s", param->type == PARAM_BOOL ? "true or false" : "a string");
        break;
    case PARAM_CHOICE:
        snprintf(out, size, "one of %s", choices);
        break;
    case PARAM_CHOICE_OR_FLOATS:
        snprintf(out, size, "one of %s, or %d numbers %s", choices, PARAM_LIST_SIZE, range);
        break;
    }
}

int param_read(const struct param *param, const msgpack_object *given, struct param_value *value,
               struct error *err)
{
    *value = fallback_of(param);
    value->given = given != NULL;
    if (given ? read_given(param, given, value) : !param->required)
        return 0;
    char wanted[280];
    describe_wanted(wanted, sizeof wanted, param);
    return unpack_refuse(err, param->name, given, wanted);
}

void param_pack(const struct param *param, msgpack_packer *packer)
{
    static const char *const type_names[] = {
        [PARAM_INT] = "int",       [PARAM_FLOAT] = "float",   [PARAM_BOOL] = "bool",
        [PARAM_STRING] = "string", [PARAM_CHOICE] = "string", [PARAM_CHOICE_OR_FLOATS] = "string|floats",
    };
    msgpack_pack_map(packer, 6);
    pack_key_string(packer, "name", param->name);
    pack_key_string(packer, "type", type_names[param->type]);
    pack_key_string(packer, "summary", param->summary);
    pack_key_bool(packer, "required", param->required);

    if (param->type == PARAM_BOOL)
        pack_key_bool(packer, "default", false);
    else if (param->fallback && param->type == PARAM_INT)
        pack_key_int(packer, "default", fallback_of(param).integer);
    else if (param->fallback && param->type == PARAM_FLOAT)
        pack_key_double(packer, "default", fallback_of(param).real);
    else
        pack_key_string(packer, "default", param->fallback);

    size_t count = 0;
    while (param->choices && param->choices[count])
        count++;
    pack_key_array(packer, "choices", count);
    for (size_t i = 0; i < count; i++)
        pack_string(packer, param->choices[i]);
}
