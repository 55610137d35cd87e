#include "client/gpuctl/monitor/show.h"

#include "protocol/json.h"

#include <inttypes.h>
#include <math.h>
#include <pwd.h>
#include <stdlib.h>
#include <time.h>

struct shown show_count(double count)
{
    char digits[32];
    struct shown shown = {""};
    int length = snprintf(digits, sizeof digits, "%.0f", count >= 0 && count < 1e20 ? count : 0);
    for (int i = 0, used = 0; i < length; i++) {
        if (i > 0 && (length - i) % 3 == 0)
            shown.text[used++] = ',';
        shown.text[used++] = digits[i];
    }
    return shown;
}

/* Three significant digits. */
static struct shown show_amount(double amount, const char *unit)
{
    struct shown shown;
    snprintf(shown.text, sizeof shown.text, "%.*f %s",
             amount < 9.995   ? 2
             : amount < 99.95 ? 1
                              : 0,
             amount, unit);
    return shown;
}

struct shown show_bytes(double bytes)
{
    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    struct shown shown;
    if (bytes < 1024) {
        snprintf(shown.text, sizeof shown.text, "%.0f B", bytes);
        return shown;
    }
    size_t unit = 0;
    for (bytes /= 1024; bytes >= 1023.5 && unit + 1 < sizeof units / sizeof *units; bytes /= 1024)
        unit++;
    return show_amount(bytes, units[unit]);
}

struct shown show_duration(double us)
{
    if (!(us > 0))
        return (struct shown){"0"};
    if (us < 999.5)
        return show_amount(us, "us");
    if (us < 999.5e3)
        return show_amount(us / 1e3, "ms");
    if (us < 60e6 && fmod(us, 1e6) != 0)
        return show_amount(us / 1e6, "s");

    struct shown shown;
    uint64_t seconds = us < 1e18 ? (uint64_t)(us / 1e6) : 0, minutes = seconds / 60, hours = minutes / 60;
    if (minutes == 0)
        snprintf(shown.text, sizeof shown.text, "%" PRIu64 " s", seconds);
    else if (hours == 0)
        snprintf(shown.text, sizeof shown.text, "%" PRIu64 "m %02" PRIu64 "s", minutes, seconds % 60);
    else if (hours < 24)
        snprintf(shown.text, sizeof shown.text, "%" PRIu64 "h %02" PRIu64 "m", hours, minutes % 60);
    else
        snprintf(shown.text, sizeof shown.text, "%" PRIu64 "d %" PRIu64 "h", hours / 24, hours % 24);
    return shown;
}

struct shown show_time(uint64_t unix_us)
{
    time_t when = (time_t)(unix_us / 1000000), now = time(NULL);
    struct tm then, today;
    struct shown shown = {"?"};
    if (localtime_r(&when, &then) && localtime_r(&now, &today)) {
        bool same_day = then.tm_year == today.tm_year && then.tm_yday == today.tm_yday;
        strftime(shown.text, sizeof shown.text, same_day ? "%T" : "%F %T", &then);
    }
    return shown;
}

struct shown show_percentile(const struct gpujob_value *totals, const char *key)
{
    bool any_succeeded = value_uint(totals, "count") > value_uint(totals, "failed");
    return any_succeeded ? show_duration(value_number(totals, key)) : (struct shown){"-"};
}

struct shown show_percent(double part)
{
    struct shown shown;
    snprintf(shown.text, sizeof shown.text, "%.0f%%", part > 0 ? 100 * part : 0);
    return shown;
}

struct shown show_user(uint64_t uid)
{
    /* A look-up may go to a directory server, and a listing asks for the same few many times. */
    static struct known_user {
        uint64_t uid;
        struct shown name;
    } cache[64];
    struct known_user *known = &cache[uid % (sizeof cache / sizeof *cache)];
    if (known->uid != uid || !known->name.text[0]) {
        const struct passwd *user = getpwuid((uid_t)uid);
        known->uid = uid;
        if (user)
            snprintf(known->name.text, sizeof known->name.text, "%s", user->pw_name);
        else
            snprintf(known->name.text, sizeof known->name.text, "%" PRIu64, uid);
    }
    return known->name;
}

void value_write_json(FILE *out, const struct gpujob_value *value)
{
    /* gpuctl is built with the library, whose values are msgpack-c's objects. */
    static const msgpack_object nil = {.type = MSGPACK_OBJECT_NIL};
    json_write(out, value ? (const msgpack_object *)value : &nil);
}

void value_print_json(const struct gpujob_value *value)
{
    value_write_json(stdout, value);
    putchar('\n');
}

void *resize_array(void *array, size_t count, size_t size)
{
    array = reallocarray(array, count > 0 ? count : 1, size);
    if (!array)
        exit(fail(EXIT_FAILED, "out of memory"));
    return array;
}
