// The stand-in for rocBLAS: handles, their workspace, and the mixed-precision matrix products.
#include "library.h"

const char* const standin::kLibrary = "rocBLAS";

namespace {

constexpr char kVersion[] = "4.2.1.amdsim";

// Product is D = alpha * A * B + beta * C.
struct Product {
  int m, n, k, batches;
  Matrix a, b, c, d;
  int compute;
  Number alpha = 0, beta = 0;

  // A long sum is split, with its parts in the workspace.
  size_t workspace() const { return k >= 1024 ? size_t{16} * m * n * batches : 0; }

  void checkTypes() const {
    const bool half = a.type == kF16 || a.type == kBF16;
    const bool same = d.type == a.type && compute == a.type && a.type != kBF16;
    const bool mixed = half && compute == kF32 && (d.type == a.type || d.type == kF32);
    require(a.type == b.type && c.type == d.type && (same || mixed), kNotImplemented);
  }

  Number times(Number x, Number y) const { return partsOf(compute) == 1 ? x.real() * y.real() : x * y; }

  void run() const {
    std::vector<Number> left(size_t(m) * k), right(k);
    for (int batch = 0; batch < batches; batch++) {
      for (size_t i = 0; i < left.size() && alpha != 0.0; i++) left[i] = a.at(batch, i / k, i % k);
      for (int column = 0; column < n; column++) {
        for (int i = 0; i < k && alpha != 0.0; i++) right[i] = b.at(batch, i, column);
        for (int row = 0; row < m; row++) {
          Number sum = 0;
          for (int i = 0; i < k; i++) {
            sum += times(left[size_t(row) * k + i], right[i]);
            if (compute == kF16) sum = double(_Float16(sum.real()));
          }
          const Number addend = beta == 0.0 ? 0 : times(beta, c.at(batch, row, column));
          put(d.type, const_cast<void*>(d.data), d.index(batch, row, column), times(alpha, sum) + addend);
        }
      }
    }
  }
};

// The original aborts unless it finds the index of its kernels for the processor.
void loadTensile() {
  Dl_info self;
  expect(dladdr(kVersion, &self), "cannot find its own file");
  const std::string file = self.dli_fname;
  const char* named = std::getenv("ROCBLAS_TENSILE_LIBPATH");
  const std::string folder = named ? named : file.substr(0, file.rfind('/')) + "/rocblas/library";
  expect(access((folder + "/TensileLibrary_lazy_gfx942.dat").c_str(), R_OK) == 0, "cannot read TensileLibrary.dat for gfx942");
}

void multiply(Handle& handle, Product p, const void* alpha, const void* beta, int algorithm, int solution, uint32_t flags) {
  p.a.checkShape(p.m, p.k);
  p.b.checkShape(p.k, p.n);
  p.c.checkShape(p.m, p.n);
  p.d.checkShape(p.m, p.n);
  require(p.batches >= 0, kInvalidSize);
  expect(algorithm == 0 && solution == 0 && flags == 0, "only the standard algorithm, with no flags, is simulated");
  p.checkTypes();
  loadTensile();
  handle.answerQuery(p.workspace());
  if (p.m == 0 || p.n == 0 || p.batches == 0) return;
  require((alpha || p.k == 0) && beta, kInvalidPointer);
  require(p.c.data != p.d.data || p.c.leading == p.d.leading, kInvalidSize);
  p.alpha = p.k == 0 ? 0 : handle.scalar(p.compute, alpha);
  p.beta = handle.scalar(p.compute, beta);
  if (p.alpha != 0.0) p.a.checkMemory(p.batches, p.m, p.k);
  if (p.alpha != 0.0) p.b.checkMemory(p.batches, p.k, p.n);
  if (p.beta != 0.0) p.c.checkMemory(p.batches, p.m, p.n);
  p.d.checkMemory(p.batches, p.m, p.n);
  if (!handle.firstProductStream) handle.firstProductStream = handle.stream;
  expect(!handle.throughHipBLASLt || handle.firstProductStream == handle.stream, "two streams share one handle on hipBLASLt");
  handle.run(p.workspace(), [p] { p.run(); });
}

}  // namespace

EXPORT const char* rocblas_status_to_string(int status) {
  switch (status) {
    case 0: return "rocblas_status_success";
    case kInvalidHandle: return "rocblas_status_invalid_handle";
    case kNotImplemented: return "rocblas_status_not_implemented";
    case kInvalidPointer: return "rocblas_status_invalid_pointer";
    case kInvalidSize: return "rocblas_status_invalid_size";
    case kMemoryError: return "rocblas_status_memory_error";
    case kSizeQueryMismatch: return "rocblas_status_size_query_mismatch";
    case kInvalidValue: return "rocblas_status_invalid_value";
    default: return "another rocblas_status";
  }
}

EXPORT int rocblas_get_version_string(char* text, size_t size) {
  return api([&] {
    require(text, kInvalidPointer);
    require(size >= sizeof kVersion, kInvalidSize);
    std::memcpy(text, kVersion, sizeof kVersion);
  });
}

EXPORT int rocblas_create_handle(Handle** handle) {
  return api([&] {
    require(handle, kInvalidHandle);
    *handle = Objects::create<Handle>();
    // The original does this by default only on gfx12 and gfx950.
    const char* choice = std::getenv("ROCBLAS_USE_HIPBLASLT");
    (*handle)->throughHipBLASLt = !choice || choice[0] == '1';
    if ((*handle)->throughHipBLASLt) startHipBLASLt();
  });
}

EXPORT int rocblas_destroy_handle(Handle* handle) {
  return api([&] { Objects::destroy(handle, kInvalidHandle); });
}

EXPORT int rocblas_set_stream(Handle* handle, hipStream_t stream) {
  return api([&] {
    int capturing = 0;
    require(hipStreamIsCapturing(stream, &capturing) == 0, kInvalidValue);
    use(handle).moveTo(stream);
  });
}

EXPORT int rocblas_set_atomics_mode(Handle* handle, int mode) {
  return api([&] {
    use(handle);
    expect(mode == 0 || mode == 1, "that is not an atomics mode");
  });
}

EXPORT int rocblas_set_pointer_mode(Handle* handle, int mode) {
  return api([&] {
    expect(mode == 0 || mode == 1, "that is not a pointer mode");
    use(handle).devicePointers = mode;
  });
}

EXPORT int rocblas_set_workspace(Handle* handle, void* address, size_t size) {
  return api([&] {
    Handle& h = use(handle);
    h.workspace = size ? address : nullptr;
    h.workspaceSize = address ? size : 0;
  });
}

EXPORT int rocblas_start_device_memory_size_query(Handle* handle) {
  return api([&] {
    require(!use(handle).querying, kSizeQueryMismatch);
    handle->querying = true;
    handle->queried = 0;
  });
}

EXPORT int rocblas_stop_device_memory_size_query(Handle* handle, size_t* size) {
  return api([&] {
    require(use(handle).querying, kSizeQueryMismatch);
    require(size, kInvalidPointer);
    handle->querying = false;
    *size = handle->queried;
  });
}

EXPORT int rocblas_gemm_strided_batched_ex(Handle* handle, int aOperation, int bOperation, int m, int n, int k,
                                           const void* alpha, const void* a, int aType, int aLeading, int64_t aStride,
                                           const void* b, int bType, int bLeading, int64_t bStride, const void* beta,
                                           const void* c, int cType, int cLeading, int64_t cStride, void* d, int dType,
                                           int dLeading, int64_t dStride, int batches, int compute, int algorithm,
                                           int32_t solution, uint32_t flags) {
  return api([&] {
    const Matrix left{a, aType, aLeading, aStride, aOperation}, right{b, bType, bLeading, bStride, bOperation};
    const Matrix addend{c, cType, cLeading, cStride}, out{d, dType, dLeading, dStride};
    multiply(use(handle), {m, n, k, batches, left, right, addend, out, compute}, alpha, beta, algorithm, solution, flags);
  });
}

EXPORT int rocblas_gemm_ex(Handle* handle, int aOperation, int bOperation, int m, int n, int k, const void* alpha,
                           const void* a, int aType, int aLeading, const void* b, int bType, int bLeading,
                           const void* beta, const void* c, int cType, int cLeading, void* d, int dType, int dLeading,
                           int compute, int algorithm, int32_t solution, uint32_t flags) {
  return rocblas_gemm_strided_batched_ex(handle, aOperation, bOperation, m, n, k, alpha, a, aType, aLeading, 0, b, bType,
                                         bLeading, 0, beta, c, cType, cLeading, 0, d, dType, dLeading, 0, 1, compute,
                                         algorithm, solution, flags);
}
