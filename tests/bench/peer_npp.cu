// NPP on square u8 images of random data. For each line "greyscale|box|gaussian SIDE CHANNELS RADIUS" on
// standard input, prints the microseconds of the quickest way that NPP has.
#include "tests/bench/timing.cuh"

#include <cmath>
#include <cstring>
#include <functional>

#include <nppi.h>

namespace
{

// The function for 1, 3 or 4 channels.
#define FOR_CHANNELS(name)                                                                                   \
    (channels == 1 ? name##_8u_C1R_Ctx : channels == 3 ? name##_8u_C3R_Ctx : name##_8u_C4R_Ctx)

using Way = std::function<NppStatus()>;

NppStreamContext default_stream_context()
{
    cudaDeviceProp device;
    check(cudaGetDeviceProperties(&device, 0));
    NppStreamContext context{};
    context.nMultiProcessorCount = device.multiProcessorCount;
    context.nMaxThreadsPerMultiProcessor = device.maxThreadsPerMultiProcessor;
    context.nMaxThreadsPerBlock = device.maxThreadsPerBlock;
    context.nSharedMemPerBlock = device.sharedMemPerBlock;
    context.nCudaDevAttrComputeCapabilityMajor = device.major;
    context.nCudaDevAttrComputeCapabilityMinor = device.minor;
    return context;
}

float *device_weights(int radius, bool gaussian)
{
    std::vector<float> weights;
    float total = 0, sigma = radius / 3.0f, *copy;
    for (int k = -radius; k <= radius; k++)
        total += weights.emplace_back(gaussian ? std::exp(-0.5f * k * k / (sigma * sigma)) : 1);
    for (float &weight : weights)
        weight /= total;
    check(cudaMalloc(&copy, weights.size() * sizeof(float)));
    check(cudaMemcpy(copy, weights.data(), weights.size() * sizeof(float), cudaMemcpyHostToDevice));
    return copy;
}

double quickest_us(const std::vector<Way> &ways)
{
    double best = INFINITY;
    for (const Way &way : ways)
        best = std::min(best, median_us(
                                  [&] {
                                      if (NppStatus status = way(); status != NPP_SUCCESS) {
                                          fprintf(stderr, "NPP failed with status %d\n", status);
                                          exit(1);
                                      }
                                  },
                                  7));
    return best;
}

double time_work(const char *work, int side, int channels, int radius, NppStreamContext context)
{
    const bool gaussian = strcmp(work, "gaussian") == 0;
    const int step = side * channels, taps = 2 * radius + 1;
    const NppiSize size{side, side};
    const NppiPoint origin{0, 0};
    const NppiBorderType border = NPP_BORDER_REPLICATE;
    const auto new_image = [&] { return static_cast<Npp8u *>(random_bytes(size_t(step) * side)); };
    Npp8u *in = new_image(), *between = new_image(), *out = new_image();
    float *weights = device_weights(radius, gaussian);

    const Way greyscale = [&] {
        return (channels == 3 ? nppiRGBToGray_8u_C3C1R_Ctx : nppiRGBToGray_8u_AC4C1R_Ctx)(in, step, out, side,
                                                                                          size, context);
    };
    const Way two_passes = [&] {
        NppStatus status = FOR_CHANNELS(nppiFilterRowBorder32f)(in, step, size, origin, between, step, size,
                                                                weights, taps, radius, border, context);
        return status != NPP_SUCCESS
                   ? status
                   : FOR_CHANNELS(nppiFilterColumnBorder32f)(between, step, size, origin, out, step, size,
                                                             weights, taps, radius, border, context);
    };
    const Way one_pass = [&] {
        return gaussian ? FOR_CHANNELS(nppiFilterGaussAdvancedBorder)(in, step, size, origin, out, step, size,
                                                                      taps, weights, border, context)
                        : FOR_CHANNELS(nppiFilterBoxBorder)(in, step, size, origin, out, step, size,
                                                            {taps, taps}, {radius, radius}, border, context);
    };
    const Way fixed_gaussian = [&] {
        return FOR_CHANNELS(nppiFilterGaussBorder)(in, step, size, origin, out, step, size,
                                                   NPP_MASK_SIZE_3_X_3, border, context);
    };

    std::vector<Way> ways{strcmp(work, "greyscale") == 0 ? greyscale : two_passes};
    if (radius > 0 && radius <= 4) // past that, one pass is by far the slower
        ways.push_back(one_pass);
    if (gaussian && radius == 1)
        ways.push_back(fixed_gaussian);
    double microseconds = quickest_us(ways);
    for (void *memory : std::initializer_list<void *>{in, between, out, weights})
        check(cudaFree(memory));
    return microseconds;
}

} // namespace

int main()
{
    const NppStreamContext context = default_stream_context();
    char work[16];
    for (int side, channels, radius; scanf("%15s %d %d %d", work, &side, &channels, &radius) == 4;
         fflush(stdout))
        printf("%.2f\n", time_work(work, side, channels, radius, context));
}
