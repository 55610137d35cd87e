/* gpuctl's output files where they cannot be nameless, as on NFS. The end-to-end tests cover the usual way.
 */
#include "client/gpuctl/files/whole_file.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int __real_access(const char *path, int mode);
int __wrap_access(const char *path, int mode);

/* Without /proc, a nameless file could not be given a name. */
int __wrap_access(const char *path, int mode)
{
    return strncmp(path, "/proc/", strlen("/proc/")) == 0 ? -1 : __real_access(path, mode);
}

static int count_files(void)
{
    struct dirent **entries;
    int count = scandir(".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    free(entries);
    return count - 2;
}

static long size_of(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 ? info.st_size : -1;
}

static void start(struct whole_file *file, const char *path, uint64_t size)
{
    struct error err;
    assert_int_equal(whole_file_open(file, path, SYMLINKS_FOLLOWED, &err), 0);
    assert_int_equal(whole_file_reserve(file, size, &err), 0);
}

static void only_a_committed_file_takes_the_name(void **state)
{
    (void)state;
    struct whole_file kept, dropped;
    struct error err;
    start(&kept, "out", 3);
    start(&dropped, "out", 5);
    assert_int_equal(count_files(), 2);
    assert_int_equal(size_of("out"), -1);

    assert_int_equal(whole_file_commit(&kept, true, &err), 0);
    whole_file_close(&kept);
    whole_file_close(&dropped);
    assert_int_equal(count_files(), 1);
    assert_int_equal(size_of("out"), 3);
    assert_int_equal(unlink("out"), 0);
}

static void a_signal_removes_unfinished_files(void **state)
{
    (void)state;
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        pid_t child = fork();
        if (child == 0) {
            struct whole_file first, second;
            signal(numbers[i], SIG_DFL);
            whole_file_catch_signals();
            start(&first, "first", 3);
            start(&second, "second", 3);
            if (count_files() == 2)
                raise(numbers[i]);
            _exit(1);
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_true(WIFSIGNALED(status) && WTERMSIG(status) == numbers[i]);
        assert_int_equal(count_files(), 0);
    }
}

int main(void)
{
    char folder[] = "/tmp/gpuctl-test-XXXXXX";
    if (!mkdtemp(folder) || chdir(folder) != 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_a_committed_file_takes_the_name),
        cmocka_unit_test(a_signal_removes_unfinished_files),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    return failures || rmdir(folder) != 0;
}
