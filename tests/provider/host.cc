// A program with no Python, which runs a model on ONNX Runtime with the provider. Its arguments are
// the paths of those three. It reads the rows of "x" from standard input, and writes "y".

#include <array>
#include <iostream>
#include <iterator>
#include <string>
#include <vector>

#include <dlfcn.h>

#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

int main(int /*count*/, char** arguments) try {
  void* host = dlopen(arguments[1], RTLD_NOW);
  if (host == nullptr) throw std::runtime_error(dlerror());
  const auto base = reinterpret_cast<decltype(&OrtGetApiBase)>(dlsym(host, "OrtGetApiBase"));
  Ort::InitApi(base()->GetApi(ORT_API_VERSION));

  Ort::Env env(ORT_LOGGING_LEVEL_INFO);
  env.RegisterExecutionProviderLibrary("cinter", arguments[2]);
  std::vector<Ort::ConstEpDevice> devices = env.GetEpDevices();
  std::erase_if(devices,
                [](auto x) { return std::string(x.EpName()) != "CinterExecutionProvider"; });
  Ort::SessionOptions options;
  options.SetLogSeverityLevel(ORT_LOGGING_LEVEL_INFO);
  options.AppendExecutionProvider_V2(env, devices, Ort::KeyValuePairs({{"threads", "2"}}));
  Ort::Session session(env, arguments[3], options);

  std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
  std::vector<int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
  shape[0] = std::ssize(bytes) / shape[1] / 4;
  const Ort::Value x = Ort::Value::CreateTensor(
      Ort::MemoryInfo::CreateCpu(OrtArenaAllocator, OrtMemTypeDefault), bytes.data(), bytes.size(),
      shape.data(), shape.size(), ONNX_TENSOR_ELEMENT_DATA_TYPE_FLOAT);
  const std::array names = {"x", "y"};
  const std::vector<Ort::Value> y = session.Run({}, names.data(), &x, 1, &names[1], 1);
  std::cout << std::string_view(y[0].GetTensorData<char>(), y[0].GetTensorSizeInBytes());
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
