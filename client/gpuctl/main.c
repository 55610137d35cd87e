#include "client/gpuctl/commands/commands.h"
#include "client/gpuctl/commands/complete.h"
#include "client/gpuctl/usage/arguments.h"
#include "client/gpuctl/usage/help.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static int dispatch(struct arguments *arguments)
{
    static const struct command before_command = {.name = "COMMAND", .flags = {{"version", 'V', NULL, ""}}};
    struct invocation call = {.command = &before_command};
    struct argument argument;
    bool help = false, named;
    while ((named = arguments_next(arguments, &argument)) && argument.is_flag)
        if (arguments_store_flag(arguments, &argument, &call, &help, NULL))
            return EXIT_USAGE;
    if (call.values[0]) {
        puts("gpuctl " GPUJOB_VERSION);
        return EXIT_DONE;
    }
    if (!named) {
        commands_print_overview(help ? stdout : stderr);
        return help ? EXIT_DONE : EXIT_USAGE;
    }

    call.command = command_find(argument.text);
    if (!call.command)
        return command_refuse_unknown(argument.text);
    if (arguments_parse(arguments, &call, &help))
        return EXIT_USAGE;
    if (!help)
        return call.command->run(&call);
    help_command(call.command);
    return EXIT_DONE;
}

int main(int argc, char **argv)
{
    /* A closed pipe ends the program quietly, even if the parent ignored the signal. A file size limit is an
     * error like a full disk. */
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);

    /* A standard descriptor left closed would be reused for the socket. This way using it fails. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) != fd)
            return EXIT_FAILED;

    if (argc > 1 && strcmp(argv[1], "--complete") == 0) {
        complete(argv + 2, argc - 2);
        return EXIT_DONE;
    }
    int status = dispatch(&(struct arguments){.next = argv + (argc > 0), .end = argv + argc});
    int flushed = finish_stdout();
    return status ? status : flushed;
}
