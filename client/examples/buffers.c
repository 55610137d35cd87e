/* Uploads an array once, then asks several questions of it where it lies on the device. */
#include <gpujob.h>
#include <stdio.h>

static int upload(struct gpujob *gpu, const double *values, size_t count, uint64_t *buffer,
                  struct gpujob_error *err)
{
    struct gpujob_reply *reply;
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_F64, 1, {count}}, values);
    gpujob_job_output_buffer(job, NULL);
    int code = gpujob_run(gpu, job, &reply, err);
    if (!code)
        *buffer = reply->buffer;
    gpujob_reply_free(reply);
    gpujob_job_free(job);
    return code;
}

static int print_reduction(struct gpujob *gpu, uint64_t buffer, const char *fn, struct gpujob_error *err)
{
    struct gpujob_reply *reply;
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input_buffer(job, buffer);
    gpujob_params_string(gpujob_job_step(job, "reduce"), "fn", fn);
    int code = gpujob_run(gpu, job, &reply, err);
    if (!code)
        printf("%s %g\n", fn, gpujob_value_float(reply->value));
    gpujob_reply_free(reply);
    gpujob_job_free(job);
    return code;
}

int main(void)
{
    const double prices[] = {31.5, 29.25, 33, 30.25};
    struct gpujob *gpu;
    struct gpujob_error err;
    uint64_t buffer;
    int failed = gpujob_connect(&gpu, NULL, 0, &err) || upload(gpu, prices, 4, &buffer, &err) ||
                 print_reduction(gpu, buffer, "mean", &err) || print_reduction(gpu, buffer, "argmin", &err);
    if (failed)
        fprintf(stderr, "%s: %s\n", err.name, err.message);
    gpujob_close(gpu); /* frees the buffer too */
    return failed;
}
