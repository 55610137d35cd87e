// CUB's inclusive scans of 2^28 f32. Prints each one's name and microseconds; the sum accumulates in f32.
#include "tests/bench/timing.cuh"

#include <cub/device/device_scan.cuh>

constexpr int COUNT = 1 << 28;

template <class Combine>
static void report(const char *name, const float *x, float *result, Combine combine)
{
    void *scratch = nullptr;
    size_t scratch_bytes = 0;
    auto scan = [&] {
        check(cub::DeviceScan::InclusiveScan(scratch, scratch_bytes, x, result, combine, COUNT));
    };
    scan();
    check(cudaMalloc(&scratch, scratch_bytes));
    printf("%s %.2f\n", name, median_us(scan));
    check(cudaFree(scratch));
}

int main()
{
    auto x = static_cast<float *>(random_bytes(COUNT * sizeof(float)));
    auto result = static_cast<float *>(random_bytes(COUNT * sizeof(float)));
    report("min", x, result, cuda::minimum<>());
    report("sum", x, result, cuda::std::plus<>());
}
