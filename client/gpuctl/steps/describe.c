#include "client/gpuctl/steps/describe.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* False, with nothing added, unless the text is one number. */
static bool describe_number(struct gpujob_params *params, const char *key, const char *text, bool prefers_int)
{
    char *end;
    errno = 0;
    long long integer = strtoll(text, &end, 10);
    if (prefers_int && end != text && !*end && errno == 0) {
        gpujob_params_int(params, key, integer);
        return true;
    }
    double real = strtod(text, &end);
    if (end == text || *end)
        return false;
    gpujob_params_float(params, key, real);
    return true;
}

/* What is not of the parameter's type goes as text, for the daemon to say what it wants. */
static void describe_value(struct gpujob_params *params, const char *key, const char *type, const char *text)
{
    if (strcmp(type, "string") == 0 || !describe_number(params, key, text, strcmp(type, "int") == 0))
        gpujob_params_string(params, key, text);
}

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

/* The first comma or closing bracket that lies within no brackets that the text opens; else its end. */
static char *item_end(char *text)
{
    for (int depth = 0; *text; text++) {
        if (depth == 0 && strchr(",])", *text))
            break;
        depth += (*text == '[' || *text == '(') - (*text == ']' || *text == ')');
    }
    return text;
}

/* What lies within the brackets that Python prints, if a pair holds the whole text, which is cut; else NULL.
 */
static char *open_brackets(char *text)
{
    if (*text != '[' && *text != '(')
        return NULL;
    char *end = item_end(text + 1);
    while (*end == ',')
        end = item_end(end + 1);
    if (*end != (*text == '[' ? ']' : ')') || end[1])
        return NULL;
    *end = '\0';
    return text + 1;
}

/* Takes "a,b,c", with any blanks, and cuts it up. Down to `levels`, an item in brackets is a list itself. */
static void describe_items(struct gpujob_params *params, const char *key, const char *type, char *items,
                           int levels)
{
    gpujob_params_list(params, key);
    for (char *rest = trim(items); *rest;) {
        char *item = rest, *end = item_end(rest);
        end = strchrnul(end, ',');
        rest = end + (*end != '\0');
        *end = '\0';
        item = trim(item);
        char *inner = levels > 1 ? open_brackets(item) : NULL;
        if (inner)
            describe_items(params, NULL, type, inner, levels - 1);
        else
            describe_value(params, NULL, type, item);
    }
    gpujob_params_end(params);
}

static void describe_list(struct gpujob_params *params, const char *key, const char *type, const char *text)
{
    char *copy = or_exit(strdup(text)), *items = trim(copy), *inner = open_brackets(items);
    describe_items(params, key, type, inner ? inner : items, strstr(type, "tensor") ? ARRAY_MAX_RANK : 1);
    free(copy);
}

static void describe_param(struct gpujob_params *params, const struct gpujob_value *param, const char *text)
{
    const char *key = value_text(param, "name"), *type = value_text(param, "type");
    bool looks_like_list = !*text || strpbrk(text, ",[(");
    if (strcmp(type, "bool") == 0)
        gpujob_params_bool(params, key, true);
    else if (looks_like_list && param_takes_list(param))
        describe_list(params, key, type, text);
    else
        describe_value(params, key, type, text);
}

static void describe_expression(struct gpujob_params *params, const char *text,
                                const struct step_changes *changes)
{
    size_t size = strlen(text) + 128;
    char *changed = or_exit(calloc(size, 1));
    if (changes->alpha_from)
        append(changed, size, "where(i%d==%d,%s,", changes->alpha_axis, changes->alpha_index,
               changes->alpha_from);
    if (changes->scale != 0)
        append(changed, size, "(%s)*%.17g", text, changes->scale);
    else
        append(changed, size, "%s", text);
    append(changed, size, "%s", changes->alpha_from ? ")" : "");
    gpujob_params_string(params, "expr", changed);
    free(changed);
}

void describe_step(struct gpujob_params *params, const struct chain_step *step,
                   const struct step_changes *changes)
{
    gpujob_params_string(params, "as", step->as);
    gpujob_params_string(params, "of", step->of);
    if (changes->dtype)
        gpujob_params_string(params, "dtype", changes->dtype);
    gpujob_params_string(params, "alpha", changes->alpha);
    for (int i = 0; step->params.flags[i].name; i++) {
        if (step->values[i] && strcmp(step->params.flags[i].name, "expr") == 0)
            describe_expression(params, step->values[i], changes);
        else if (step->values[i])
            describe_param(params, op_param(step->op, i), step->values[i]);
    }
}
