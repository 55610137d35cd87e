/* Reading the daemon's figures, and putting them in a person's terms. */
#pragma once

#include "client/gpuctl/connection.h"

/* Returned by value, so that `show_bytes(n).text` can be an argument. */
struct shown {
    char text[48];
};

struct shown show_count(double count);    /* 1,234,567 */
struct shown show_bytes(double bytes);    /* 1.50 GiB */
struct shown show_duration(double us);    /* 12.3 us, 4.56 ms, 3h 12m */
struct shown show_percent(double part);   /* 0.5 is 50% */
struct shown show_user(uint64_t uid);     /* the name, else the number */
struct shown show_time(uint64_t unix_us); /* with the date only if that is not today's */

/* The duration under `key` in an op's or a group's totals; "-" if none of its jobs succeeded. */
struct shown show_percentile(const struct gpujob_value *totals, const char *key);

/* The number under `key`, or 0. */
static inline double value_number(const struct gpujob_value *map, const char *key)
{
    return gpujob_value_float(gpujob_value_get(map, key));
}

static inline uint64_t value_uint(const struct gpujob_value *map, const char *key)
{
    return gpujob_value_uint(gpujob_value_get(map, key));
}

/* Writes compact JSON; NULL is null. */
void value_write_json(FILE *out, const struct gpujob_value *value);

/* The same, as a line on stdout. */
void value_print_json(const struct gpujob_value *value);

/* Allocates, or ends the program with a message. */
void *resize_array(void *array, size_t count, size_t size);
