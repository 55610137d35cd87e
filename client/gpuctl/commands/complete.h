/* What the shells' completion scripts call, so that they need no lists of their own. */
#pragma once

/* Prints the ways to finish the last of a command line's words, one a line, or "/files" for a file's name. */
void complete(char **words, int count);
