// Fusion plans: convolution, bias and activation, or batch normalisation and activation.
#include <list>
#include <map>
#include <string>

#include "library.h"

// Step is one operation of a plan, which owns it.
struct Step {
  enum Kind : char { kConvolution = 'C', kBias = 'B', kNorm = 'N', kActivation = 'A' } kind;
  Tensor* parameter = nullptr;  // the caller's, which must outlive the plan
  Convolution* conv = nullptr;  // likewise
  int mode = 0;
};

struct Plan {
  static constexpr const char* kKind = "miopenFusionPlanDescriptor_t";
  Tensor input;
  std::vector<int> output;
  std::list<Step> steps;
  bool compiled = false;

  bool supported() const {
    std::string pattern;
    for (const Step& step : steps) pattern += step.kind;
    if (pattern == "NA") return input.type != Element::kBF16;
    if (pattern != "CBA" && pattern != "CA" && pattern != "CB") return false;
    const Convolution& conv = use(steps.front().conv);
    const Extent size = use(steps.front().parameter).extent();
    return input.type == Element::kF32 && input.channelsFirst() && conv.axes == 2 && conv.groups == 1 && size[1] == size[2] &&
           size[1] % 2 == 1 && conv.dilation == Extent{1, 1, 1} && conv.stride[1] == conv.stride[2] && conv.stride[1] <= 2;
  }
};

// Stage changes the values that pass from step to step. A first step makes them from the input.
using Stage = std::function<void(const Operand& x, const Tensor& y, Values& values)>;

struct Arguments {
  static constexpr const char* kKind = "miopenOperatorArgs_t";
  std::map<const Step*, Stage> stages;
};

static const Step& stepOf(const Step* step, Step::Kind kind) {
  expect(out(step).kind == kind, "arguments were set for an operation of another kind");
  return *step;
}

EXPORT int miopenCreateFusionPlan(Plan** plan, int direction, Tensor* input) {
  return api([&] {
    expect(direction == 0, "only vertical fusion exists");
    Plan*& place = out(plan);
    place = Objects::create(Plan{use(input), input->lengths, {}});
  });
}

EXPORT int miopenDestroyFusionPlan(Plan* plan) { return destroy(plan); }

EXPORT int miopenCreateOpConvForward(Plan* plan, Step** step, Convolution* conv, Tensor* w) {
  return api([&] {
    plan->output = use(conv).outputOf(use(plan).input, use(w));
    out(step) = &plan->steps.emplace_back(Step{Step::kConvolution, w, conv});
  });
}

EXPORT int miopenCreateOpBiasForward(Plan* plan, Step** step, Tensor* bias) {
  return api([&] {
    expect(use(bias).type == use(plan).input.type && bias->lengths == std::vector{1, plan->output[1], 1, 1},
           "the bias is not [1 C 1 1] of the input's type");
    out(step) = &plan->steps.emplace_back(Step{Step::kBias, bias});
  });
}

EXPORT int miopenCreateOpBatchNormInference(Plan* plan, Step** step, int mode, Tensor* vector) {
  return api([&] {
    checkPerChannel(mode, use(plan).input, use(vector));
    out(step) = &plan->steps.emplace_back(Step{Step::kNorm, vector});
  });
}

EXPORT int miopenCreateOpActivationForward(Plan* plan, Step** step, int mode) {
  return api([&] {
    Activation{mode}.check();
    out(step) = &use(plan).steps.emplace_back(Step{.kind = Step::kActivation, .mode = mode});
  });
}

EXPORT int miopenCompileFusionPlan(Handle* handle, Plan* plan) {
  return api([&] {
    use(handle);
    require(use(plan).supported(), kUnsupportedOp);
    plan->compiled = true;
  });
}

EXPORT int miopenCreateOperatorArgs(Arguments** arguments) { return create(arguments); }

EXPORT int miopenDestroyOperatorArgs(Arguments* arguments) { return destroy(arguments); }

// These four ignore alpha and beta, as the original's do.

EXPORT int miopenSetOpArgsConvForward(Arguments* arguments, Step* step, const void*, const void*, const void* ws) {
  return api([&] {
    const Operand w(stepOf(step, Step::kConvolution).parameter, ws);
    use(arguments).stages[step] = [w, conv = use(step->conv)](auto& x, auto& y, Values& v) { v = conv.forward(x, w, y); };
  });
}

EXPORT int miopenSetOpArgsBiasForward(Arguments* arguments, Step* step, const void*, const void*, const void* biases) {
  return api([&] {
    const Operand bias(stepOf(step, Step::kBias).parameter, biases);
    use(arguments).stages[step] = [bias](auto&, auto& y, Values& v) {
      const Values addends = bias.read();
      for (size_t i = 0; i < v.size(); i++) v[i] += addends[y.channelOf(i)];
    };
  });
}

EXPORT int miopenSetOpArgsBatchNormInference(Arguments* arguments, Step* step, const void*, const void*, const void* scale,
                                             const void* offset, const void* mean, const void* variance, double epsilon) {
  return api([&] {
    const Tensor* vector = stepOf(step, Step::kNorm).parameter;
    const Statistics statistics{{vector, scale}, {vector, offset}, {vector, mean}, {vector, variance}, epsilon};
    use(arguments).stages[step] = [statistics](auto& x, auto&, Values& v) { v = statistics.normalize(x); };
  });
}

EXPORT int miopenSetOpArgsActivForward(Arguments* arguments, Step* step, const void*, const void*, double alpha, double beta,
                                       double) {
  return api([&] {
    const Activation function{stepOf(step, Step::kActivation).mode, alpha, beta};
    use(arguments).stages[step] = [function](auto&, auto&, Values& v) {
      for (double& each : v) each = function.apply(each);
    };
  });
}

EXPORT int miopenExecuteFusionPlan(Handle* handle, Plan* plan, Tensor* xTensor, const void* xs, Tensor* yTensor, void* ys,
                                   Arguments* arguments) {
  return api([&] {
    const Operand x(xTensor, xs), y(yTensor, ys);
    require(use(plan).compiled && plan->input == x, kBadParm);
    require(y.type == x.type && y.lengths == plan->output && y.channelsFirst(), kBadParm);
    std::vector<Stage> stages;
    for (const Step& step : plan->steps) {
      expect(use(arguments).stages.contains(&step), "an operation of the plan has no arguments");
      stages.push_back(arguments->stages[&step]);
    }
    const size_t written = plan->steps.front().kind == Step::kNorm ? use(handle).launched(y.plane()) : y.plane();
    use(handle).enqueue([=] {
      Values values;
      for (const Stage& stage : stages) stage(x, y, values);
      y.writeRows(values, y.plane(), written);
    });
  });
}
