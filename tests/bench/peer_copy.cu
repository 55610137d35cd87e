// The floor. For each number of bytes on standard input, prints the microseconds of a device copy that reads
// and writes that many in all.
#include "tests/bench/timing.cuh"

int main()
{
    for (size_t moved; scanf("%zu", &moved) == 1; fflush(stdout)) {
        size_t bytes = moved / 2;
        void *from = random_bytes(bytes), *to = random_bytes(bytes);
        printf("%.2f\n",
               median_us([&] { check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice)); }));
        check(cudaFree(from));
        check(cudaFree(to));
    }
}
