// CUB's transforms and reductions of 2^28 f32. Prints each one's name and microseconds; its sums accumulate
// in f32.
#include "tests/bench/timing.cuh"

#include <cub/device/device_reduce.cuh>
#include <cub/device/device_transform.cuh>

constexpr int COUNT = 1 << 28;
constexpr size_t SCRATCH_BYTES = 16 << 20;

struct Square {
    __device__ float operator()(float x) const
    {
        return x * x;
    }
};

template <class Call>
static void report(const char *name, Call call)
{
    printf("%s %.2f\n", name, median_us([&] { check(call()); }));
}

int main()
{
    auto floats = [] { return static_cast<float *>(random_bytes(COUNT * sizeof(float))); };
    float *x = floats(), *y = floats(), *result = floats();
    auto index = static_cast<int64_t *>(random_bytes(sizeof(int64_t)));
    void *scratch = random_bytes(SCRATCH_BYTES);
    size_t bytes = SCRATCH_BYTES;
    cuda::std::plus<> add;

    report("square", [&] { return cub::DeviceTransform::Transform(x, result, COUNT, Square()); });
    report("add",
           [&] { return cub::DeviceTransform::Transform(cuda::std::make_tuple(x, y), result, COUNT, add); });
    report("sum", [&] { return cub::DeviceReduce::Sum(scratch, bytes, x, result, COUNT); });
    report("argmin", [&] { return cub::DeviceReduce::ArgMin(scratch, bytes, x, result, index, COUNT); });
    report("sum_of_squares", [&] {
        return cub::DeviceReduce::TransformReduce(scratch, bytes, x, result, COUNT, add, Square(), 0.0f);
    });
}
