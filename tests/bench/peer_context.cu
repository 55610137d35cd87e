// A process with a CUDA context of its own.
//   peer_context once           prints a line at its first result
//   peer_context small SECONDS  says "ready", waits for a line, and prints jobs/s, p50 and p99 in µs
//   peer_context busy           says "ready", and runs kernels over 1 GiB until its input ends
//   peer_context hog            takes all the GPU's memory, says "ready", and holds it until its input ends
//   peer_context link           answers each line with the GB/s of pinned copies up, down, and both at once
#include "protocol/clock.h"
#include "tests/bench/timing.cuh"

#include <poll.h>
#include <string>

namespace
{

constexpr size_t SMALL_BYTES = 256 << 10, BIG_BYTES = 1 << 30;

__global__ void halve(float4 *values)
{
    float4 &v = values[blockIdx.x * size_t(blockDim.x) + threadIdx.x];
    v = {v.x / 2, v.y / 2, v.z / 2, v.w / 2};
}

void run_job(void *data, size_t bytes)
{
    halve<<<bytes / sizeof(float4) / 256, 256>>>(static_cast<float4 *>(data));
    check(cudaDeviceSynchronize());
}

void say_ready()
{
    puts("ready");
    fflush(stdout);
}

void measure_small(void *data, double seconds)
{
    std::vector<double> samples_us;
    uint64_t start = clock_ns(), now = start;
    while (now - start < seconds * 1e9) {
        uint64_t sent = now;
        run_job(data, SMALL_BYTES);
        samples_us.push_back(((now = clock_ns()) - sent) / 1e3);
    }
    std::sort(samples_us.begin(), samples_us.end());
    size_t count = samples_us.size();
    printf("%.0f %.1f %.1f\n", count * 1e9 / (now - start), samples_us[count / 2],
           samples_us[count * 99 / 100]);
}

void measure_link()
{
    constexpr size_t bytes = 256 << 20;
    char *host, *device = static_cast<char *>(random_bytes(2 * bytes));
    cudaStream_t up, down; // The default stream, which holds the timing events, waits for both.
    check(cudaMallocHost(&host, 2 * bytes));
    check(cudaStreamCreate(&up));
    check(cudaStreamCreate(&down));
    auto upload = [&] { check(cudaMemcpyAsync(device, host, bytes, cudaMemcpyHostToDevice, up)); };
    auto download = [&] {
        check(cudaMemcpyAsync(host + bytes, device + bytes, bytes, cudaMemcpyDeviceToHost, down));
    };
    auto rate = [](size_t moved, auto copies) { return moved / median_us(copies, 7) / 1e3; };
    while (getchar() != EOF) {
        printf("%.1f ", rate(bytes, upload));
        printf("%.1f ", rate(bytes, download));
        printf("%.1f\n", rate(2 * bytes, [&] { upload(), download(); }));
        fflush(stdout);
    }
}

void take_all_memory()
{
    void *block;
    for (size_t bytes = BIG_BYTES; bytes >= BIG_BYTES / 16;)
        if (cudaMalloc(&block, bytes) != cudaSuccess)
            bytes /= 2;
}

} // namespace

int main(int argc, char **argv)
{
    std::string mode = argc > 1 ? argv[1] : "";
    if (mode == "link") {
        measure_link();
        return 0;
    }
    size_t bytes = mode == "busy" ? BIG_BYTES : SMALL_BYTES;
    void *data = random_bytes(bytes);
    run_job(data, bytes);
    if (mode == "hog")
        take_all_memory();
    say_ready();

    pollfd input = {0, POLLIN, 0};
    if (mode == "small" && argc > 2 && getchar() != EOF)
        measure_small(data, atof(argv[2]));
    while (mode == "busy" && poll(&input, 1, 0) == 0)
        run_job(data, bytes);
    while (mode == "hog" && getchar() != EOF)
        continue;
}
