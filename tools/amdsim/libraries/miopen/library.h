// The stand-in for MIOpen. Where the original's kernels treat NaN, infinity or rounding in a way of their own, so does
// this, so that a caller which relies on more than they give fails here too.
#pragma once

#include <algorithm>
#include <array>
#include <cfloat>
#include <optional>
#include <set>
#include <vector>

#include "elements.h"

using namespace standin;

enum : int { kBadParm = 3, kNotImplemented = 6, kUnknownError = 7, kUnsupportedOp = 8 };

// Values are a tensor's elements in the order batch, channel, depth, height, width, whatever its strides.
using Values = std::vector<double>;

// Extent has depth, height and width.
using Extent = std::array<int, 3>;

struct Handle : Queue {
  static constexpr const char* kKind = "miopenHandle_t";
};

struct Tensor {
  static constexpr const char* kKind = "miopenTensorDescriptor_t";
  Element type = Element::kF32;
  std::vector<int> lengths, strides;

  bool operator==(const Tensor&) const = default;
  int rank() const { return lengths.size(); }
  int batch() const { return lengths[0]; }
  int channels() const { return lengths[1]; }
  size_t count() const;
  size_t plane() const { return count() / batch() / channels(); }
  size_t channelOf(size_t i) const { return i / plane() % channels(); }
  Extent extent() const;
  bool channelsFirst() const;
  bool channelsLast() const;
  std::vector<size_t> offsets() const;
};

// Operand is a tensor in memory. Making one checks both.
struct Operand : Tensor {
  void* data;

  Operand(const Tensor* tensor, const void* data);
  Values read() const;
  void write(const Values& values) const;
  // writeRows writes only the first elements of each row.
  void writeRows(Values values, size_t row, size_t written) const;
};

// Window is what convolution and pooling share. Axes that are not there have stride 1 and no padding.
struct Window {
  int axes = 0;
  Extent padding{0, 0, 0}, stride{1, 1, 1}, dilation{1, 1, 1};

  void set(int count, const int* paddings, const int* strides, const int* dilations);
  Extent output(Extent in, Extent size) const;

  struct Tap {
    size_t out, tap, in;  // each within one plane
  };
  // taps lists those that fall inside the input.
  std::vector<Tap> taps(Extent in, Extent size, Extent out) const;
};

struct Convolution : Window {
  static constexpr const char* kKind = "miopenConvolutionDescriptor_t";
  int groups = 1;
  bool deterministic = false;

  // outputOf checks the input against the filter, and returns the output's lengths.
  std::vector<int> outputOf(const Tensor& x, const Tensor& w) const;
  Values forward(const Operand& x, const Operand& w, const Tensor& y) const;
};

struct Activation {
  static constexpr const char* kKind = "miopenActivationDescriptor_t";
  int mode = 0;
  double alpha = 0, beta = 0;

  void check() const;
  float apply(float x) const;
  float gradient(float dy, float x, float y) const;
};

// Statistics are the per-channel operands of inference.
struct Statistics {
  Operand scale, offset, mean, variance;
  double epsilon;

  Values normalize(const Operand& x) const;
};

// checkPerChannel checks the descriptor of batch normalisation's vectors.
void checkPerChannel(int mode, const Tensor& x, const Tensor& vector);

template <class T>
T& use(T* object) {
  return Objects::use(object, kBadParm);
}

template <class T>
T& out(T* pointer) {
  require(pointer, kBadParm);
  return *pointer;
}

template <class T>
int create(T** object) {
  return api([&] {
    T*& place = out(object);
    place = Objects::create<T>();
  });
}

template <class T>
int destroy(T* object) {
  return api([&] { Objects::destroy(object, kBadParm); });
}

// requireUnscaled refuses the blending factors that the original has only in its signatures.
inline void requireUnscaled(const void* alpha, const void* beta, int status = kUnknownError) {
  expect(alpha && beta, "alpha or beta is null");
  require(load(Element::kF32, alpha, 0) == 1 && load(Element::kF32, beta, 0) == 0, status);
}

// requireAlike checks the operands of a function that keeps the shape. None of those takes bfloat16.
inline void requireAlike(const Tensor& x, const Tensor& y) {
  require(x.type != Element::kBF16 && y.type != Element::kBF16, kNotImplemented);
  require(x.type == y.type && x.lengths == y.lengths, kBadParm);
}
