// The stand-in for hipBLASLt: products of half types, with a bias and an activation.
#include <numbers>

#include "rocblas/library.h"

const char* const standin::kLibrary = "hipBLASLt";

namespace {

enum : int { kNotInitialized = 1, kBadValue = 3 };
enum : int { kHipF32 = 0, kHipF16 = 2, kHipBF16 = 14, kComputeF32 = 2 };
enum : int { kDefault = 1, kRelu = 2, kBias = 4, kGelu = 32 };

struct LtHandle : Queue {
  static constexpr const char* kKind = "hipblasLtHandle_t";
};

struct Description {
  static constexpr const char* kKind = "hipblasLtMatmulDesc_t";
  int transposeA = kAsStored, transposeB = kAsStored, epilogue = kDefault, biasType = -1;
  const void* bias = nullptr;
};

struct Layout {
  static constexpr const char* kKind = "hipblasLtMatrixLayout_t";
  int type, rows, columns, leading, batches = 1;
  int64_t stride = 0;

  Matrix at(const void* data, int operation = kAsStored) const { return {data, type == kHipF16 ? kF16 : kBF16, leading, stride, operation}; }
};

struct Preference {
  static constexpr const char* kKind = "hipblasLtMatmulPreference_t";
  uint64_t workspace = 0;
};

struct Algorithm {
  int index, unused[3];
  size_t mostWorkspace;
};

struct Suggestion {
  Algorithm algorithm;
  size_t workspace;
  int state, unused[5];
};

// The best algorithm splits its sums, and so needs a workspace and the handle's one buffer of flags.
enum : int { kSplit = 70, kLastAlgorithm = 72 };
constexpr size_t kSplitWorkspace = 4096;

template <class T>
T& object(T* pointer) {
  return Objects::use(pointer, kNotInitialized);
}

template <class T>
void assign(T& field, const void* value, size_t size) {
  require(value && size >= sizeof field, kBadValue);
  std::memcpy(&field, value, sizeof field);
}

// termsOf checks that the layouts make a product.
int termsOf(const Description& how, const Layout& a, const Layout& b, const Layout& c, const Layout& d) {
  const bool flipA = how.transposeA == kTransposed, flipB = how.transposeB == kTransposed;
  const int terms = flipA ? a.rows : a.columns;
  expect((flipA ? a.columns : a.rows) == d.rows && (flipB ? b.rows : b.columns) == d.columns && (flipB ? b.columns : b.rows) == terms &&
             c.rows == d.rows && c.columns == d.columns,
         "the layouts' sizes do not make a product");
  for (const Layout* other : {&a, &b, &c}) require(other->type == d.type && other->batches == d.batches, kBadValue);
  expect(!(how.epilogue & kBias) || how.biasType == d.type, "only a bias of the output's type is simulated");
  return terms;
}

// The original's rectifier is an instruction that turns NaN into 0.
double activate(int epilogue, double x) {
  if (epilogue & kRelu) return std::fmax(x, 0);
  if (epilogue & kGelu) return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
  return x;
}

}  // namespace

EXPORT int hipblasLtCreate(LtHandle** handle) {
  return api([&] {
    startHipBLASLt();
    *handle = Objects::create<LtHandle>();
  });
}

EXPORT int hipblasLtMatmulDescCreate(Description** description, int compute, int scale) {
  return api([&] {
    expect(compute == kComputeF32 && scale == kHipF32, "only sums in float32 are simulated");
    *description = Objects::create<Description>();
  });
}

EXPORT int hipblasLtMatrixLayoutCreate(Layout** layout, int type, uint64_t rows, uint64_t columns, int64_t leading) {
  return api([&] {
    expect(type == kHipF16 || type == kHipBF16, "only half types are simulated");
    expect(leading >= int64_t(rows), "a matrix's columns overlap");
    *layout = Objects::create(Layout{type, int(rows), int(columns), int(leading)});
  });
}

EXPORT int hipblasLtMatmulPreferenceCreate(Preference** preference) {
  return api([&] { *preference = Objects::create<Preference>(); });
}

EXPORT int hipblasLtDestroy(LtHandle* handle) {
  return api([&] { Objects::destroy(handle, kNotInitialized); });
}

EXPORT int hipblasLtMatmulDescDestroy(Description* description) {
  return api([&] { Objects::destroy(description, kBadValue); });
}

EXPORT int hipblasLtMatrixLayoutDestroy(Layout* layout) {
  return api([&] { Objects::destroy(layout, kBadValue); });
}

EXPORT int hipblasLtMatmulPreferenceDestroy(Preference* preference) {
  return api([&] { Objects::destroy(preference, kBadValue); });
}

EXPORT int hipblasLtMatmulDescSetAttribute(Description* description, int attribute, const void* value, size_t size) {
  return api([&] {
    Description& how = object(description);
    switch (attribute) {
      case 0: return assign(how.transposeA, value, size);
      case 1: return assign(how.transposeB, value, size);
      case 2: return assign(how.epilogue, value, size);
      case 3: return assign(how.bias, value, size);
      case 4: return assign(how.biasType, value, size);
      default: fault("that attribute of a product is not simulated");
    }
  });
}

EXPORT int hipblasLtMatrixLayoutSetAttribute(Layout* layout, int attribute, const void* value, size_t size) {
  return api([&] {
    expect(attribute == 0 || attribute == 1, "that attribute of a layout is not simulated");
    attribute == 0 ? assign(object(layout).batches, value, size) : assign(object(layout).stride, value, size);
  });
}

EXPORT int hipblasLtMatmulPreferenceSetAttribute(Preference* preference, int attribute, const void* value, size_t size) {
  return api([&] {
    expect(attribute == 1, "that preference is not simulated");
    assign(object(preference).workspace, value, size);
  });
}

EXPORT int hipblasLtMatmulAlgoGetHeuristic(LtHandle* handle, Description* description, Layout* a, Layout* b, Layout* c, Layout* d,
                                           Preference* preference, int wanted, Suggestion* found, int* count) {
  return api([&] {
    expect(object(handle).device == currentDevice(), "the handle's device is not the current one");
    termsOf(object(description), object(a), object(b), object(c), object(d));
    require(wanted > 0, kBadValue);
    const size_t most = object(preference).workspace;
    *count = 0;
    for (int index = kSplit + (most < kSplitWorkspace); index <= kLastAlgorithm && *count < wanted; index++) {
      found[(*count)++] = {{index, {}, most}, index == kSplit ? kSplitWorkspace : 0, 0, {}};
    }
  });
}

EXPORT int hipblasLtMatmul(LtHandle* handle, Description* description, const float* alphaAt, const void* aAt, Layout* aLayout,
                           const void* bAt, Layout* bLayout, const float* betaAt, const void* cAt, Layout* cLayout, void* dAt,
                           Layout* dLayout, const Algorithm* algorithm, void*, size_t, hipStream_t stream) {
  return api([&] {
    const Description how = object(description);
    const int k = termsOf(how, object(aLayout), object(bLayout), object(cLayout), object(dLayout));
    const int m = dLayout->rows, n = dLayout->columns, batches = dLayout->batches;
    require(alphaAt && betaAt && aAt && bAt && cAt && dAt && (how.bias || !(how.epilogue & kBias)), kBadValue);
    expect(!how.bias || how.epilogue & kBias, "a bias was given that the epilogue does not name");
    expect(algorithm && algorithm->index > kSplit && algorithm->index <= kLastAlgorithm, "the algorithm is unknown, or shares the handle's buffer");
    const Matrix a = aLayout->at(aAt, how.transposeA), b = bLayout->at(bAt, how.transposeB), c = cLayout->at(cAt), d = dLayout->at(dAt);
    a.checkMemory(batches, m, k), b.checkMemory(batches, k, n), c.checkMemory(batches, m, n), d.checkMemory(batches, m, n);
    if (how.bias) expectMemory(how.bias, 2 * size_t(m));
    Queue{object(handle).device, stream}.enqueue([=, alpha = *alphaAt, beta = *betaAt] {
      for (size_t i = 0; i < size_t(batches) * m * n; i++) {
        const int batch = i / m / n, column = i / m % n, row = i % m;
        double sum = 0;
        for (int term = 0; term < k; term++) sum += a.at(batch, row, term).real() * b.at(batch, term, column).real();
        sum = alpha * sum + (beta == 0 ? 0 : beta * c.at(batch, row, column).real()) + (how.bias ? get(d.type, how.bias, row).real() : 0);
        put(d.type, dAt, d.index(batch, row, column), activate(how.epilogue, sum));
      }
    });
  });
}
