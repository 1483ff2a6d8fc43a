// Serialises a `Source` as named tensors, and back.

#include "base/error.h"
#include "base/mapping.h"
#include "base/overloaded.h"
#include "base/tensor.h"
#include "driver/source.h"
#include "graph/text.h"

namespace cinter {
namespace {

constexpr std::string_view kExternal = "external/";

Tensor as_part(const MappedFile& file) {
  Tensor bytes(DType::kU8, {file.size}, file.data);
  expect_unchanged(bytes);
  return bytes;
}

MappedFile as_file(const Tensor& part) {
  return {{std::make_shared<Tensor>(part), part.data()}, part.bytes()};
}

}  // namespace

PackedSource Source::pack(const Options& options) const {
  return match(
      model_,
      [&](const onnx_import::File& file) {
        PackedSource packed{"onnx", {{"model", as_part(file.bytes())}}};
        for (const auto& [location, data] : file.externals(options.data_dir))
          packed.parts[std::string(kExternal) + location] = as_part(data);
        return packed;
      },
      [](const paddle_import::File& file) {
        return PackedSource{
            file.format() == paddle_import::Format::kJson ? "json" : "pdmodel",
            {{"model", as_part(file.program())}, {"weights", as_part(file.weights())}}};
      },
      [](const Region& program) {
        std::vector<Tensor> constants;
        const std::string text = to_string(*program, {.constants = &constants});
        PackedSource packed{"cir", {{"model", as_part(copy_of(bytes_of(text)))}}};
        for (std::size_t i = 0; i < constants.size(); ++i)
          packed.parts[std::to_string(i)] = constants[i];
        return packed;
      },
      [](const ExportedLibrary& library) {
        return PackedSource{"so", {{"model", as_part(library.file())}}};
      });
}

Source Source::unpack(const PackedSource& packed) {
  const auto& [format, parts] = packed;
  const MappedFile model = as_file(parts.at("model"));
  if (format == "so") return Source(ExportedLibrary(model));
  if (format == "cir") {
    std::vector<Tensor> constants(parts.size() - 1);
    for (std::size_t i = 0; i < constants.size(); ++i) constants[i] = parts.at(std::to_string(i));
    return Source(parse(model.text(), constants));
  }
  if (format == "onnx") {
    onnx_import::Externals externals;
    for (const auto& [name, part] : parts) {
      if (name.starts_with(kExternal)) externals[name.substr(kExternal.size())] = as_file(part);
    }
    return Source(onnx_import::File::assemble(model, externals));
  }
  if (format != "json" && format != "pdmodel") fail("there is no format '{}'", format);
  using enum paddle_import::Format;
  return Source(paddle_import::File::parse(format == "json" ? kJson : kPdmodel, model.bytes(),
                                           bytes_of(parts.at("weights"))));
}

}  // namespace cinter
