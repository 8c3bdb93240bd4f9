// Handles, tensors and windows.
#include "library.h"

const char* const standin::kLibrary = "MIOpen";

size_t Tensor::count() const {
  size_t count = 1;
  for (int length : lengths) count *= length;
  return count;
}

Extent Tensor::extent() const {
  Extent extent{1, 1, 1};
  std::copy_backward(lengths.begin() + 2, lengths.end(), extent.end());
  return extent;
}

// packed reports whether the tensor has no gaps, with its axes in this order from the fastest.
static bool packed(const Tensor& tensor, const std::vector<int>& order) {
  int64_t stride = 1;
  for (int axis : order) {
    if (tensor.lengths[axis] > 1 && tensor.strides[axis] != stride) return false;
    stride *= tensor.lengths[axis];
  }
  return true;
}

bool Tensor::channelsFirst() const {
  std::vector<int> order;
  for (int axis = rank() - 1; axis >= 0; axis--) order.push_back(axis);
  return packed(*this, order);
}

bool Tensor::channelsLast() const {
  std::vector<int> order{1};
  for (int axis = rank() - 1; axis >= 0; axis--) {
    if (axis != 1) order.push_back(axis);
  }
  return packed(*this, order);
}

std::vector<size_t> Tensor::offsets() const {
  std::vector<size_t> offsets{0};
  for (int axis = 0; axis < rank(); axis++) {
    std::vector<size_t> longer;
    for (size_t offset : offsets) {
      for (size_t i = 0; i < size_t(lengths[axis]); i++) longer.push_back(offset + i * strides[axis]);
    }
    offsets = std::move(longer);
  }
  return offsets;
}

Operand::Operand(const Tensor* tensor, const void* data) : Tensor(use(tensor)), data(const_cast<void*>(data)) {
  require(data && rank() > 0, kBadParm);
  size_t last = 0;
  for (int axis = 0; axis < rank(); axis++) last += size_t(lengths[axis] - 1) * strides[axis];
  expectMemory(data, (last + 1) * sizeOf(type));
}

Values Operand::read() const {
  Values values;
  for (size_t offset : offsets()) values.push_back(load(type, data, offset));
  return values;
}

void Operand::write(const Values& values) const {
  auto value = values.begin();
  for (size_t offset : offsets()) store(type, data, offset, *value++);
}

void Operand::writeRows(Values values, size_t row, size_t written) const {
  const Values before = read();
  for (size_t i = 0; i < values.size(); i++) {
    if (i % row >= written) values[i] = before[i];
  }
  write(values);
}

void Window::set(int count, const int* paddings, const int* strides, const int* dilations) {
  require((count == 2 || count == 3) && paddings && strides && dilations, kBadParm);
  *this = {.axes = count};
  for (int i = 0; i < count; i++) {
    require(paddings[i] >= 0 && strides[i] > 0 && dilations[i] > 0, kBadParm);
    const int axis = 3 - count + i;
    padding[axis] = paddings[i];
    stride[axis] = strides[i];
    dilation[axis] = dilations[i];
  }
}

// A window that is larger than the input still has one output.
Extent Window::output(Extent in, Extent size) const {
  Extent out;
  for (int i = 0; i < 3; i++) out[i] = std::max(1, (in[i] + 2 * padding[i] - (size[i] - 1) * dilation[i] - 1) / stride[i] + 1);
  return out;
}

std::vector<Window::Tap> Window::taps(Extent in, Extent size, Extent out) const {
  std::vector<Tap> taps{{0, 0, 0}};
  for (int axis = 0; axis < 3; axis++) {
    std::vector<Tap> longer;
    for (Tap t : taps) {
      for (int o = 0; o < out[axis]; o++) {
        for (int k = 0; k < size[axis]; k++) {
          const int i = o * stride[axis] - padding[axis] + k * dilation[axis];
          if (i >= 0 && i < in[axis]) longer.push_back({t.out * out[axis] + o, t.tap * size[axis] + k, t.in * in[axis] + i});
        }
      }
    }
    taps = std::move(longer);
  }
  return taps;
}

static Element elementOf(int type) {
  switch (type) {
    case 0: return Element::kF16;
    case 1: return Element::kF32;
    case 5: return Element::kBF16;
    default: fault("only half, float and bfloat16 tensors are simulated");
  }
}

EXPORT const char* miopenGetErrorString(int status) {
  switch (status) {
    case 0: return "miopenStatusSuccess";
    case kBadParm: return "miopenStatusBadParm";
    case kNotImplemented: return "miopenStatusNotImplemented";
    case kUnknownError: return "miopenStatusUnknownError";
    case kUnsupportedOp: return "miopenStatusUnsupportedOp";
    default: return "another miopenStatus_t";
  }
}

EXPORT int miopenGetVersion(size_t* major, size_t* minor, size_t* patch) {
  if (major) *major = 3;
  if (minor) *minor = 2;
  if (patch) *patch = 0;
  return 0;
}

EXPORT int miopenCreate(Handle** handle) {
  startHipBLASLt();
  return create(handle);
}

EXPORT int miopenDestroy(Handle* handle) { return destroy(handle); }

EXPORT int miopenSetStream(Handle* handle, hipStream_t stream) {
  return api([&] { use(handle).moveTo(stream); });
}

EXPORT int miopenCreateTensorDescriptor(Tensor** tensor) { return create(tensor); }

EXPORT int miopenDestroyTensorDescriptor(Tensor* tensor) { return destroy(tensor); }

EXPORT int miopenSetTensorDescriptor(Tensor* tensor, int type, int rank, const int* lengths, const int* strides) {
  return api([&] {
    expect(lengths && strides && rank <= 5, "only tensors with strides, and up to 5 axes, are simulated");
    require(rank > 0, kBadParm);
    for (int i = 0; i < rank; i++) require(lengths[i] > 0 && strides[i] > 0, kBadParm);
    use(tensor) = {elementOf(type), {lengths, lengths + rank}, {strides, strides + rank}};
  });
}
