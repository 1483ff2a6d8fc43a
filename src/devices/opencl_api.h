#pragma once

#include <memory>
#include <string_view>
#include <type_traits>

#define CL_TARGET_OPENCL_VERSION 120
#include <tuple>

#include <CL/cl.h>

#include "devices/library.h"

namespace cinter::devices::opencl {

/// The functions of OpenCL 1.2 that are used, from whichever loader the system has.
struct Api {
  Library library{{"libOpenCL.so.1"}, "the target 'opencl' needs an OpenCL loader and driver"};
  OneProcess process{"OpenCL"};

// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name.
#define CINTER_IMPORT(name) decltype(&::name) name = library[#name]
  CINTER_IMPORT(clBuildProgram);
  CINTER_IMPORT(clCreateBuffer);
  CINTER_IMPORT(clCreateCommandQueue);
  CINTER_IMPORT(clCreateContext);
  CINTER_IMPORT(clCreateKernel);
  CINTER_IMPORT(clCreateProgramWithSource);
  CINTER_IMPORT(clEnqueueBarrierWithWaitList);
  CINTER_IMPORT(clEnqueueCopyBuffer);
  CINTER_IMPORT(clEnqueueMarkerWithWaitList);
  CINTER_IMPORT(clEnqueueNDRangeKernel);
  CINTER_IMPORT(clEnqueueReadBuffer);
  CINTER_IMPORT(clEnqueueWriteBuffer);
  CINTER_IMPORT(clFinish);
  CINTER_IMPORT(clFlush);
  CINTER_IMPORT(clGetDeviceIDs);
  CINTER_IMPORT(clGetDeviceInfo);
  CINTER_IMPORT(clGetEventInfo);
  CINTER_IMPORT(clGetEventProfilingInfo);
  CINTER_IMPORT(clGetKernelInfo);
  CINTER_IMPORT(clGetKernelWorkGroupInfo);
  CINTER_IMPORT(clGetPlatformIDs);
  CINTER_IMPORT(clGetPlatformInfo);
  CINTER_IMPORT(clGetProgramBuildInfo);
  CINTER_IMPORT(clReleaseCommandQueue);
  CINTER_IMPORT(clReleaseContext);
  CINTER_IMPORT(clReleaseEvent);
  CINTER_IMPORT(clReleaseKernel);
  CINTER_IMPORT(clReleaseMemObject);
  CINTER_IMPORT(clReleaseProgram);
  CINTER_IMPORT(clSetKernelArg);
  CINTER_IMPORT(clWaitForEvents);
#undef CINTER_IMPORT
};

/// In the child of a fork, it is an error.
[[nodiscard]] const Api& api();
/// Whether this is no such child.
[[nodiscard]] bool is_usable();

/// Throws unless `status`, which came from the call `what`, is success.
void check(cl_int status, std::string_view what);

template <class Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

template <class Handle>
[[nodiscard]] Owned<Handle> own(Handle handle, cl_int (*release)(Handle)) {
  return {handle, [release](Handle old) { std::ignore = is_usable() ? release(old) : 0; }};
}

/// Calls a function that makes an object, and whose last parameter takes its status.
template <class Create, class Handle, class... Arguments>
[[nodiscard]] Owned<Handle> create(std::string_view what, Create make, cl_int (*release)(Handle),
                                   Arguments... arguments) {
  cl_int status = CL_SUCCESS;
  Handle handle = make(arguments..., &status);
  check(status, what);
  return own(handle, release);
}

}  // namespace cinter::devices::opencl
