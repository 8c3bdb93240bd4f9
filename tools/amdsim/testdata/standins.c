// Misuses the stand-ins as its argument says, and prints the status that it gets.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void* P;
int hipMalloc(P*, size_t), hipStreamCreate(P*), hipStreamBeginCapture(P, int);
int miopenCreate(P*), miopenCreateTensorDescriptor(P*), miopenDestroyTensorDescriptor(P);
int miopenSetTensorDescriptor(P, int, int, const int*, const int*);
int miopenCreateConvolutionDescriptor(P*), miopenInitConvolutionNdDescriptor(P, int, const int*, const int*, const int*, int);
int miopenConvolutionForwardCompileSolution(P, P, P, P, P, uint64_t);
int miopenConvolutionForwardImmediate(P, P, P, P, P, P, P, P, P, size_t, uint64_t);
int miopenCreateActivationDescriptor(P*), miopenActivationForward(P, P, float*, P, P, float*, P, P);
int miopenCreateFusionPlan(P*, int, P), miopenCreateOpConvForward(P, P*, P, P), miopenCompileFusionPlan(P, P);
int rocblas_create_handle(P*), rocblas_set_stream(P, P), rocblas_set_workspace(P, P, size_t);
int rocblas_gemm_ex(P, int, int, int, int, int, float*, P, int, int, P, int, int, float*, P, int, int, P, int, int, int, int,
                    int32_t, uint32_t);

enum { GEMM_SOLUTION = 91, AS_STORED = 111, F32 = 151, RELAXED = 2 };

static float one = 1, zero = 0;

static int gemm(P handle, P memory, int k, int leading) {
  return rocblas_gemm_ex(handle, AS_STORED, AS_STORED, 2, 2, k, &one, memory, F32, leading, memory, F32, k, &zero, memory, F32, 2,
                         memory, F32, 2, F32, 0, 0, 0);
}

static int perform(const char* what) {
  P memory, dnn, blas, tensor, conv, activation, plan, op, stream;
  const int ones[] = {1, 1, 1, 1}, zeros[] = {0, 0};
  hipMalloc(&memory, 1 << 16);
  miopenCreate(&dnn);
  rocblas_create_handle(&blas);
  miopenCreateTensorDescriptor(&tensor);
  miopenSetTensorDescriptor(tensor, 1, 4, ones, ones);
  miopenCreateConvolutionDescriptor(&conv);
  miopenInitConvolutionNdDescriptor(conv, 2, zeros, ones, ones, 0);
  if (!strcmp(what, "uncompiled") || !strcmp(what, "conv workspace")) {
    if (what[0] == 'c') miopenConvolutionForwardCompileSolution(dnn, tensor, tensor, conv, tensor, GEMM_SOLUTION);
    return miopenConvolutionForwardImmediate(dnn, tensor, memory, tensor, memory, conv, tensor, memory, NULL, 0, GEMM_SOLUTION);
  }
  if (!strcmp(what, "beta")) {
    miopenCreateActivationDescriptor(&activation);
    return miopenActivationForward(dnn, activation, &one, tensor, memory, &one, tensor, memory);
  }
  if (!strcmp(what, "fusion")) {
    miopenCreateFusionPlan(&plan, 0, tensor);
    miopenCreateOpConvForward(plan, &op, conv, tensor);
    return miopenCompileFusionPlan(dnn, plan);
  }
  if (!strcmp(what, "destroyed")) return miopenDestroyTensorDescriptor(tensor) + miopenDestroyTensorDescriptor(tensor);
  if (!strcmp(what, "leading dimension")) return gemm(blas, memory, 2, 1);
  if (!strcmp(what, "overrun")) return gemm(blas, memory, 2, 1 << 16);
  if (!strcmp(what, "gemm workspace")) return rocblas_set_workspace(blas, memory, 8) + gemm(blas, memory, 1024, 2);
  hipStreamCreate(&stream);
  if (!strcmp(what, "create in a capture")) {
    hipStreamBeginCapture(stream, RELAXED);
    return miopenCreate(&dnn);
  }
  if (!strcmp(what, "two streams")) {
    gemm(blas, memory, 2, 2);
    rocblas_set_stream(blas, stream);
    return gemm(blas, memory, 2, 2);
  }
  if (!strcmp(what, "no kernels")) {
    setenv("ROCBLAS_TENSILE_LIBPATH", "/", 1);
    return gemm(blas, memory, 2, 2);
  }
  return 0;
}

int main(int count, char** arguments) {
  printf("status %d\n", perform(arguments[count - 1]));
  fflush(stdout);
  _exit(0);  // As a Go program ends: with no exit handlers.
}
