#include "client/gpuctl/steps/chain.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LIST_VALUES = 16 };

int chain_add(struct chain *chain, const char *op_name)
{
    const struct gpujob_value *op = op_find(chain->ops, op_name);
    if (!op)
        return op_refuse_unknown(chain->ops, op_name);
    if (chain->count == MAX_STEPS)
        return fail(EXIT_USAGE, "too many steps; a job has at most %d", MAX_STEPS);
    struct chain_step *step = &chain->steps[chain->count++];
    *step = (struct chain_step){.name = op_name, .op = op};
    op_list_flags(op, &step->params);
    return 0;
}

/* The name of an op that has this parameter, for choice one of the chain's; or NULL. */
static const char *owner_of(const struct chain *chain, const struct argument *argument)
{
    for (int i = 0; i < chain->count; i++)
        if (flag_find(chain->steps[i].params.flags, argument) >= 0)
            return chain->steps[i].name;
    for (size_t i = 0; i < gpujob_value_count(chain->ops); i++) {
        struct op_flags params;
        op_list_flags(gpujob_value_at(chain->ops, i), &params);
        if (flag_find(params.flags, argument) >= 0)
            return value_text(gpujob_value_at(chain->ops, i), "name");
    }
    return NULL;
}

int chain_store_flag(struct chain *chain, struct arguments *arguments, const struct argument *argument,
                     struct invocation *call, bool *help)
{
    struct suggestion suggestion = {.typed = argument->letter ? argument->text + 1 : argument->name};
    struct chain_step *step = chain->count ? &chain->steps[chain->count - 1] : NULL;
    if (step) {
        int index = flag_find(step->params.flags, argument);
        if (index >= 0)
            return arguments_value(arguments, argument, &step->params.flags[index], &step->values[index]);
        for (const struct flag *flag = step->params.flags; flag->name; flag++)
            suggestion_offer(&suggestion, "--", flag->name);
    }
    bool is_own = flag_find(call->command->flags, argument) >= 0 || flag_find(common_flags, argument) >= 0;
    const char *owner = is_own ? NULL : owner_of(chain, argument);
    if (owner && step)
        return fail(EXIT_USAGE,
                    "%s takes no %s, though %s does; a parameter belongs to the nearest op before it",
                    step->name, argument->text, owner);
    if (owner)
        return fail(EXIT_USAGE, "%s is a parameter, so it must follow an op such as %s", argument->text,
                    owner);
    return arguments_store_flag(arguments, argument, call, help, &suggestion);
}

/* Reads "a,b,c", and returns how many numbers that is; 0 if it is anything else. */
static int parse_numbers(const char *text, double numbers[MAX_LIST_VALUES])
{
    for (int count = 0; count < MAX_LIST_VALUES;) {
        char *end;
        numbers[count++] = strtod(text, &end);
        if (end == text || (*end && *end != ','))
            break;
        if (!*end)
            return count;
        text = end + 1;
    }
    return 0;
}

/* What is not of the parameter's type goes as text, for the daemon to say what it wants. */
static void describe_param(struct gpujob_params *params, const struct gpujob_value *param, const char *text)
{
    const char *key = value_text(param, "name"), *type = value_text(param, "type");
    double numbers[MAX_LIST_VALUES];
    int count = parse_numbers(text, numbers);
    char *end;
    errno = 0;
    long long integer = strtoll(text, &end, 10);

    if (strcmp(type, "bool") == 0) {
        gpujob_params_bool(params, key, true);
    } else if (strcmp(type, "int") == 0 && count == 1 && !*end && errno == 0) {
        gpujob_params_int(params, key, integer);
    } else if (strcmp(type, "float") == 0 && count == 1) {
        gpujob_params_float(params, key, numbers[0]);
    } else if (strstr(type, "floats") && count > 0) {
        gpujob_params_list(params, key);
        for (int i = 0; i < count; i++)
            gpujob_params_float(params, NULL, numbers[i]);
        gpujob_params_end(params);
    } else {
        gpujob_params_string(params, key, text);
    }
}

static void describe_step(const struct chain_step *step, const struct origin *image, struct gpujob_job *job)
{
    struct gpujob_params *params = gpujob_job_step(job, step->name);
    bool as_image = image && step->dtype_is_open;
    if (as_image)
        gpujob_params_string(params, "dtype", dtype_names[image->dtype]);
    for (int i = 0; step->params.flags[i].name; i++) {
        if (!step->values[i])
            continue;
        char scaled[8192];
        bool scale = as_image && step->gives_truth && step->params.flags[i].letter == 'e';
        if (scale)
            snprintf(scaled, sizeof scaled, "(%s)*%.17g", step->values[i], image->full_scale);
        describe_param(params, op_param(step->op, i), scale ? scaled : step->values[i]);
    }
}

void chain_describe(const struct chain *chain, const struct origin *image, struct gpujob_job *job)
{
    for (int i = 0; i < chain->count; i++)
        describe_step(&chain->steps[i], image, job);
}

/* Plans one step alone, on made-up inputs. */
static int probe(struct gpujob *gpu, const struct chain_step *step, const struct gpujob_type *input,
                 int input_count, struct gpujob_type *result, struct gpujob_error *cause)
{
    struct gpujob_job *job = gpujob_job_new();
    for (int i = 0; i < input_count; i++)
        gpujob_job_input(job, input, NULL);
    describe_step(step, NULL, job);
    int code = gpujob_plan(gpu, job, result, cause);
    gpujob_job_free(job);
    return code;
}

static bool dtype_is_open(const struct chain_step *step)
{
    int dtype = flag_find(step->params.flags, &(struct argument){.name = "dtype"});
    return dtype >= 0 && !step->values[dtype] &&
           flag_find(step->params.flags, &(struct argument){.name = "expr"}) >= 0;
}

int chain_check(struct chain *chain, struct gpujob *gpu, int input_count)
{
    static const struct gpujob_type image = {GPUJOB_U8, 3, {2, 2, 3}};
    static const struct gpujob_type array = {GPUJOB_I64, GPUJOB_MAX_RANK, {1, 1, 1, 1, 1, 1, 1, 1}};

    for (struct chain_step *step = chain->steps; step < chain->steps + chain->count; step++) {
        struct gpujob_type result;
        struct gpujob_error first, second;
        /* A refusal that reads the same for two unlike inputs is about neither. */
        int code = probe(gpu, step, &image, input_count, &result, &first);
        if (code == GPUJOB_BAD_OP && probe(gpu, step, &array, input_count, &result, &second) &&
            strcmp(first.message, second.message) == 0)
            return fail(EXIT_USAGE, "%s", first.message);
        if (code && code != GPUJOB_BAD_OP)
            return report_daemon_error(NULL, &first);

        step->dtype_is_open = dtype_is_open(step);
        chain->has_open_dtype |= step->dtype_is_open;
        /* Of i64 inputs, only a truth value comes out as u8. */
        step->gives_truth = step->dtype_is_open &&
                            probe(gpu, step, &array, input_count, &result, NULL) == 0 &&
                            result.dtype == GPUJOB_U8;
    }
    return 0;
}
