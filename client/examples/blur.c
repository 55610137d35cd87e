/* Blurs an array in the caller's memory, with one blocking call. */
#include <gpujob.h>
#include <stdio.h>

int main(void)
{
    uint8_t pixels[3][5] = {{0, 0, 0, 0, 0}, {0, 0, 180, 0, 0}, {0, 0, 0, 0, 0}};

    struct gpujob *gpu;
    struct gpujob_error err;
    struct gpujob_job *job = gpujob_job_new();
    gpujob_job_input(job, &(struct gpujob_type){GPUJOB_U8, 2, {3, 5}}, pixels);
    gpujob_params_int(gpujob_job_step(job, "blur"), "radius", 1);
    gpujob_job_output(job, pixels, sizeof pixels);
    int failed = gpujob_connect(&gpu, NULL, 0, &err) || gpujob_run(gpu, job, NULL, &err);
    gpujob_job_free(job);
    gpujob_close(gpu);

    if (failed) {
        fprintf(stderr, "%s: %s\n", err.name, err.message);
        return 1;
    }
    for (int y = 0; y < 3; y++)
        for (int x = 0; x < 5; x++)
            printf("%d%c", pixels[y][x], x < 4 ? ' ' : '\n');
    return 0;
}
