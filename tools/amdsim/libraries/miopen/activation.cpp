// Activations and softmax.
#include "library.h"

namespace {

enum : int { kLogistic = 1, kTanh = 2, kRelu = 3, kClippedRelu = 7, kElu = 9 };
enum : int { kAccurate = 1, kLog = 2 };

// rounded gives half types no more precision than their own, as the original's softmax does.
float rounded(Element type, double x) { return type == Element::kF16 ? float(_Float16(x)) : float(x); }

void checkSoftmax(const Tensor& x, const void* alpha, const void* beta, int algorithm, int mode) {
  expect(alpha && beta && load(Element::kF32, alpha, 0) == 1 && load(Element::kF32, beta, 0) == 0 && mode == 1 &&
             (algorithm == kAccurate || algorithm == kLog),
         "only the unscaled, accurate softmax over channels is simulated");
  require(x.rank() == 4, kUnknownError);
}

// forEachRow passes visit the places of the channels of each pixel.
template <class Visit>
void forEachRow(const Tensor& x, Visit visit) {
  const size_t plane = x.plane();
  std::vector<size_t> row(x.channels());
  for (size_t pixel = 0; pixel < x.batch() * plane; pixel++) {
    for (size_t c = 0; c < row.size(); c++) row[c] = (pixel / plane * row.size() + c) * plane + pixel % plane;
    visit(row);
  }
}

}  // namespace

void Activation::check() const {
  expect(mode == kLogistic || mode == kTanh || mode == kRelu || mode == kClippedRelu || mode == kElu,
         "that activation is not simulated");
}

// The rectifier multiplies by a mask, which makes NaN of -Inf, and the clipped one makes 0 of NaN.
float Activation::apply(float x) const {
  switch (mode) {
    case kLogistic: return 1 / (1 + std::exp(-x));
    case kTanh: return beta * std::tanh(alpha * x);
    case kRelu: return x * float(x > 0);
    case kClippedRelu: return std::fmin(std::fmax(x, 0), alpha);
    default: return x > 0 ? x : alpha * (std::exp(x) - 1);
  }
}

float Activation::gradient(float dy, float x, float y) const {
  switch (mode) {
    case kLogistic: return dy * y * (1 - y);
    case kTanh: return dy * alpha * (beta - y * y / beta);
    case kRelu: return dy * float(x > 0);
    case kClippedRelu: return dy * float(x > 0 && x <= alpha);
    default: return dy * (x > 0 ? 1 : y + alpha);
  }
}

EXPORT int miopenCreateActivationDescriptor(Activation** activation) { return create(activation); }

EXPORT int miopenDestroyActivationDescriptor(Activation* activation) { return destroy(activation); }

EXPORT int miopenSetActivationDescriptor(Activation* activation, int mode, double alpha, double beta, double) {
  return api([&] { (use(activation) = {mode, alpha, beta}).check(); });
}

EXPORT int miopenActivationForward(Handle* handle, Activation* activation, const void* alpha, Tensor* xTensor, const void* xs,
                                   const void* beta, Tensor* yTensor, void* ys) {
  return api([&] {
    const Operand x(xTensor, xs), y(yTensor, ys);
    requireAlike(x, y);
    requireUnscaled(alpha, beta);
    use(handle).enqueue([x, y, function = use(activation), written = use(handle).launched(y.count())] {
      Values values = x.read();
      for (double& v : values) v = function.apply(v);
      y.writeRows(values, y.count(), written);
    });
  });
}

EXPORT int miopenActivationBackward(Handle* handle, Activation* activation, const void* alpha, Tensor* yTensor, const void* ys,
                                    Tensor* dyTensor, const void* dys, Tensor* xTensor, const void* xs, const void* beta,
                                    Tensor* dxTensor, void* dxs) {
  return api([&] {
    const Operand y(yTensor, ys), dy(dyTensor, dys), x(xTensor, xs), dx(dxTensor, dxs);
    for (const Operand* other : {&dy, &x, &dx}) requireAlike(y, *other);
    requireUnscaled(alpha, beta);
    use(handle).enqueue([=, function = use(activation), written = use(handle).launched(dx.count())] {
      const Values inputs = x.read(), outputs = y.read();
      Values values = dy.read();
      for (size_t i = 0; i < values.size(); i++) values[i] = function.gradient(values[i], inputs[i], outputs[i]);
      dx.writeRows(values, dx.count(), written);
    });
  });
}

EXPORT int miopenSoftmaxForward_V2(Handle* handle, const void* alpha, Tensor* xTensor, const void* xs, const void* beta,
                                   Tensor* yTensor, void* ys, int algorithm, int mode) {
  return api([&] {
    const Operand x(xTensor, xs), y(yTensor, ys);
    requireAlike(x, y);
    checkSoftmax(x, alpha, beta, algorithm, mode);
    use(handle).enqueue([=] {
      Values v = x.read();
      forEachRow(x, [&](const std::vector<size_t>& row) {
        double largest = -FLT_MAX, sum = 0;
        for (size_t i : row) largest = std::fmax(largest, v[i]);
        for (size_t i : row) {
          if (algorithm == kLog && std::isnan(v[i])) continue;  // Its sum goes through max and min.
          sum += std::exp(v[i] - largest);
          if (x.type == Element::kF16) sum = rounded(x.type, sum);
        }
        for (size_t i : row) v[i] = algorithm == kLog ? v[i] - largest - std::log(sum) : std::exp(v[i] - largest) / sum;
      });
      y.write(v);
    });
  });
}

EXPORT int miopenSoftmaxBackward_V2(Handle* handle, const void* alpha, Tensor* yTensor, const void* ys, Tensor* dyTensor,
                                    const void* dys, const void* beta, Tensor* dxTensor, void* dxs, int algorithm, int mode) {
  return api([&] {
    const Operand y(yTensor, ys), dy(dyTensor, dys), dx(dxTensor, dxs);
    requireAlike(y, dy);
    requireAlike(y, dx);
    checkSoftmax(y, alpha, beta, algorithm, mode);
    use(handle).enqueue([=] {
      const Values outputs = y.read();
      Values v = dy.read();
      forEachRow(y, [&](const std::vector<size_t>& row) {
        double sum = 0;
        for (size_t i : row) sum += algorithm == kLog ? v[i] : v[i] * outputs[i];
        sum = rounded(y.type, sum);
        for (size_t i : row) v[i] = algorithm == kLog ? v[i] - sum * std::exp(outputs[i]) : (v[i] - sum) * outputs[i];
      });
      dx.write(v);
    });
  });
}
